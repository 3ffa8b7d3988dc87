/* The strict JSON wrapper. What it accepts must survive the cache's records. */
#include "base/json.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_free char *text = text_of(data, size);
	auto_json cJSON *json = NULL;
	auto_json cJSON *again = NULL;
	struct error err;
	const cJSON *member;
	uint64_t number;

	if (!accepted(json_parse(text, size, "it", &json, &err), &err))
		return 0;
	assert(strlen(text) == size);
	cJSON_ArrayForEach(member, json)
		if (json_number(json, member->string, &number))
			assert((double)number == member->valuedouble);

	auto_free char *printed = json_print(json, false);
	assert(json_parse(printed, strlen(printed), "it", &again, &err) == 0);
	return 0;
}
