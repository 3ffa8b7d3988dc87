#include "base/buffer.h"

#include <stdint.h>
#include <strings.h>

#include "base/str.h"

bool buffer_add(struct buffer *buffer, const void *data, size_t length)
{
	if (length > SIZE_MAX / 4 - buffer->length)
		return false;

	size_t needed = buffer->length + length + 1;
	if (needed > buffer->capacity) {
		size_t capacity = needed + buffer->capacity;
		char *grown = realloc(buffer->data, capacity);

		if (!grown)
			return false;
		buffer->data = grown;
		buffer->capacity = capacity;
	}
	memcpy(buffer->data + buffer->length, data, length);
	buffer->length += length;
	buffer->data[buffer->length] = '\0';
	return true;
}

void buffer_clear(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){ 0 };
}

void *array_grow(void *array, size_t count, size_t element_size)
{
	/* The capacity is the next power of two, so it need not be stored. */
	if (count & (count - 1))
		return array;
	return reallocarray(array, count ? count * 2 : 1, element_size);
}

bool strings_add(struct strings *list, const char *text)
{
	char **items = array_grow(list->items, list->count, sizeof(*items));

	if (!items)
		return false;
	list->items = items;
	items[list->count] = strdup(text);
	if (!items[list->count])
		return false;
	list->count++;
	return true;
}

bool strings_contain_nocase(const struct strings *list, const char *text)
{
	for (size_t i = 0; i < list->count; i++)
		if (strcasecmp(list->items[i], text) == 0)
			return true;
	return false;
}

static int compare_strings(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

void strings_sort(struct strings *list)
{
	size_t kept = 1;

	if (list->count == 0)
		return;
	qsort(list->items, list->count, sizeof(*list->items), compare_strings);
	for (size_t i = 1; i < list->count; i++) {
		if (str_equal(list->items[i], list->items[kept - 1]))
			free(list->items[i]);
		else
			list->items[kept++] = list->items[i];
	}
	list->count = kept;
}

void strings_clear(struct strings *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->items[i]);
	free(list->items);
	*list = (struct strings){ 0 };
}
