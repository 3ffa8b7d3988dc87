#include "base/shell.h"

#include <string.h>

bool shell_quote(struct buffer *line, const char *word)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyz0123456789"
				    "ABCDEFGHIJKLMNOPQRSTUVWXYZ_-+=.,:/@%";

	if (*word && !word[strspn(word, plain)])
		return buffer_add(line, word, strlen(word));

	bool fits = buffer_add(line, "'", 1);
	for (; *word && fits; word++)
		fits = *word == '\'' ? buffer_add(line, "'\\''", 4) :
				       buffer_add(line, word, 1);
	return fits && buffer_add(line, "'", 1);
}
