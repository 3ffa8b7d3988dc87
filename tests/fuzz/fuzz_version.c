/* version.py, and the other files in which a caller's framework is named. */
#include "fuzz.h"
#include "resolver/host/version_files.h"

static version_parser *const parsers[] = {
	parse_torch_version_py, parse_torch_build_version,
	parse_torch_header,	parse_tvm_ffi_version_py,
	parse_tvm_ffi_header,	parse_cann_install_info,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_free char *text = text_of(data, size);

	for (size_t i = 0; i < ARRAY_LEN(parsers); i++) {
		struct target found = { 0 };

		if (parsers[i](text, &found))
			assert(target_has_framework(&found) ||
			       target_has(&found, KEY_RUNTIME));
	}
	return 0;
}
