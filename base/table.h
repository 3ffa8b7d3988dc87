/*
 * uthash and utlist, set up to survive a failed allocation: after HASH_ADD,
 * table_has(item) says whether the item went in.
 */
#pragma once

#define HASH_NONFATAL_OOM 1
#include <uthash.h>
#include <utlist.h>

#define table_has(item) ((item)->hh.tbl != NULL)
