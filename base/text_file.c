#include <fcntl.h>
#include <iconv.h>

#include "base/file.h"
#include "base/str.h"

static int from_utf16(struct buffer *text)
{
	/* Two bytes become at most three. */
	size_t size = text->length * 2, left = text->length, room = size;
	auto_free char *converted = malloc(size + 1);
	char *from = text->data, *to = converted;

	if (!converted)
		return -ENOMEM;

	iconv_t converter = iconv_open("UTF-8", "UTF-16");
	if ((intptr_t)converter == -1)
		return -errno;

	bool whole = iconv(converter, &from, &left, &to, &room) != (size_t)-1;
	iconv_close(converter);
	if (!whole) {
		errno = EILSEQ;
		return -EILSEQ;
	}
	*to = '\0';
	buffer_clear(text);
	*text = (struct buffer){ take_ptr(&converted), size - room, size + 1 };
	return 0;
}

int file_read_text(const char *path, size_t limit, struct buffer *out)
{
	int rc = file_read_at(AT_FDCWD, path, limit, out);

	if (rc == 0 && (str_after(out->data, "\xff\xfe") ||
			str_after(out->data, "\xfe\xff")))
		rc = from_utf16(out);
	return rc;
}
