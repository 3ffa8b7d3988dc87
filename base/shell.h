/* Text for a POSIX shell. */
#pragma once

#include "base/buffer.h"

/* Appends `word`, quoted if it needs to be. False when memory runs out. */
bool shell_quote(struct buffer *line, const char *word);
