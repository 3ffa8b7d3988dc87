/* File contents in the store, named by hash and checked before every use. */
#pragma once

#include "base/digest.h"
#include "cache/store/store.h"

/* Up to this size a check is so quick that it may run on any thread. */
#define BLOB_SMALL_BYTES (256UL * 1024)

/* What some bytes must be. */
struct blob {
	uint64_t size;
	struct digest id;   /* from the Hub's listing */
	struct digest also; /* from metadata.json, or DIGEST_NONE */
};

/*
 * Opens a blob that is known to be right, hashing it again if it has changed
 * since its last check. Returns a descriptor, or:
 *
 *   -ENODATA  it is absent, or was wrong and has been dropped
 *   -EAGAIN   it is large and needs hashing, and `may_block` is false
 *   -EBADMSG  it matches `id` but not `also`
 *
 * Sentences start with `subject`.
 */
int blob_open(struct store *store, const struct blob *blob, bool may_block,
	      const char *subject, struct error *err);

/* Whether a file of the right size is there. It is not checked. */
bool blob_is_present(struct store *store, const struct blob *blob);

/*
 * Flushes a large blob and writes a receipt, which spares other processes the
 * hashing. Blocks. Nothing depends on it, so it cannot fail.
 */
void blob_seal(struct store *store, const struct blob *blob);
