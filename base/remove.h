/* Removing a directory with all that is in it. */
#pragma once

/*
 * Follows no link and enters no mount. A path that is not there counts as
 * removed. 0 or a negative errno, which is also in errno.
 */
int remove_tree(const char *path);
