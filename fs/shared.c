#include "fs/shared.h"

#include <sys/mman.h>

int shared_create(struct error *err)
{
	const uint64_t layout = sizeof(struct shared);
	auto_close int fd = memfd_create("kernelsfs", MFD_CLOEXEC);

	if (fd < 0 || ftruncate(fd, sizeof(struct shared)) < 0 ||
	    pwrite(fd, &layout, sizeof(layout), 0) < 0)
		return error_errno(err,
				   "cannot make the mount's shared memory");
	return take_fd(&fd);
}

int shared_map(int fd, struct shared **out, struct error *err)
{
	struct shared *shared =
		mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
		     MAP_SHARED | MAP_NORESERVE, fd, 0);

	if (shared == MAP_FAILED)
		return error_errno(err, "cannot map the mount's shared memory");
	if (shared->layout != sizeof(*shared))
		return error_set(err, EPROTO,
				 "the mount was made by another version of "
				 "kernelsfs; mount it again");
	/* A core dump would fault every page of it in. */
	madvise(shared, sizeof(*shared), MADV_DONTDUMP);
	*out = shared;
	return 0;
}

void *slots_take(struct slots *slots)
{
	if (slots->spare_count > 0)
		return slots->array +
		       slots->spare[--slots->spare_count] * slots->slot_size;
	if (*slots->count == slots->capacity)
		return NULL;
	return slots->array + (*slots->count)++ * slots->slot_size;
}

void slots_give_back(struct slots *slots, struct slot *slot)
{
	size_t index = (size_t)((char *)slot - slots->array) / slots->slot_size;
	uint32_t *spare =
		array_grow(slots->spare, slots->spare_count, sizeof(*spare));

	slot->used = false;
	/* Out of memory, the slot is lost until the next worker finds it. */
	if (!spare)
		return;
	slots->spare = spare;
	spare[slots->spare_count++] = (uint32_t)index;
}
