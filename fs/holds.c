#include "fs/holds.h"

#include <fcntl.h>
#include <signal.h>

#include "base/file.h"
#include "base/str.h"
#include "cache/quota.h"
#include "resolver/veto.h"

#define MAX_STATUS_BYTES (1024UL * 1024)

/* `status` is the one file that takes no lock which the thread could hold. */
static pid_t process_of(pid_t tid)
{
	auto_buffer struct buffer status = { 0 };
	char path[64];
	uint64_t pid;

	if (tid == 0 || tgkill(tid, tid, 0) == 0 || errno == EPERM)
		return tid;
	STR_FORMAT(path, "/proc/%d/status", tid);
	if (file_read_at(AT_FDCWD, path, MAX_STATUS_BYTES, &status) < 0)
		return tid;

	const char *at = strstr(status.data, "\nTgid:\t");
	if (at && str_skip(&at, "\nTgid:\t") && str_scan_number(&at, &pid))
		return (pid_t)pid;
	return tid;
}

int holds_admit(struct visit *visit, const struct spot *spot)
{
	struct resolver *resolver = visit->mount->resolver;
	const struct parcel parcel = { spot->tree,
				       spot->in_build ? NULL : spot->entry,
				       spot->entry };
	struct query *query = &visit->query;

	if (spot->in_build && entry_is_metadata(spot->entry))
		return 0;
	/* Nothing should be evicted for a library that is about to be refused.
	 */
	if (spot->in_build) {
		int rc = veto_declared(resolver, query, &spot->build,
				       spot->entry, &visit->place.view,
				       &query->err);

		if (rc < 0)
			return rc;
	}
	return quota_admit(resolver->cache, query, &parcel,
			   process_of(visit->tid), &query->err);
}

int holds_open(struct mount *mount, struct error *err)
{
	(void)mount;
	(void)err;
	return 0;
}

void holds_sweep(struct mount *mount)
{
	quota_review(mount->resolver->cache);
}

void holds_close(struct mount *mount)
{
	(void)mount;
}
