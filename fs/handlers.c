#include "fs/handlers.h"

#include "base/str.h"
#include "fs/handles.h"
#include "fs/link.h"
#include "fs/request.h"

static void fs_init(void *mount, struct fuse_conn_info *conn)
{
	(void)mount;
	conn->want |= conn->capable & FUSE_CAP_PARALLEL_DIROPS;
	/* Nothing changes, and nothing is ever written to the mount. */
	conn->want &= ~(unsigned int)(FUSE_CAP_AUTO_INVAL_DATA |
				      FUSE_CAP_SPLICE_READ);
}

static int serve_lookup(struct request *request)
{
	struct visit *visit = &request->visit;
	struct fuse_entry_param entry = { .attr_timeout = FOREVER_S,
					  .entry_timeout = FOREVER_S };
	int rc = namespace_stat(visit, &entry.attr);

	if (rc == 0)
		rc = nodes_look_up(visit->mount->nodes, request->args.node,
				   request->args.name, &entry.ino,
				   &entry.generation, &visit->query.err);
	if (rc == 0 && fuse_reply_entry(request->req, &entry) == -ENOENT)
		nodes_forget(visit->mount->nodes, entry.ino, 1);
	return rc;
}

static void fs_lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	struct request_args args = { .node = parent };

	if (STR_COPY(args.name, name))
		request_serve(req, &args, serve_lookup);
	else
		fuse_reply_err(req, ENAMETOOLONG);
}

static void fs_forget(fuse_req_t req, fuse_ino_t node, uint64_t lookups)
{
	const struct mount *mount = fuse_req_userdata(req);

	nodes_forget(mount->nodes, node, lookups);
	fuse_reply_none(req);
}

static int serve_getattr(struct request *request)
{
	struct stat st;
	int rc = namespace_stat(&request->visit, &st);

	if (rc == 0)
		fuse_reply_attr(request->req, &st, FOREVER_S);
	return rc;
}

static void fs_getattr(fuse_req_t req, fuse_ino_t node,
		       struct fuse_file_info *file)
{
	(void)file;
	request_serve(req, &(struct request_args){ .node = node },
		      serve_getattr);
}

static int serve_readlink(struct request *request)
{
	char target[PATH_MAX];
	int rc = link_read(&request->visit, target);

	if (rc == 0)
		fuse_reply_readlink(request->req, target);
	return rc;
}

static void fs_readlink(fuse_req_t req, fuse_ino_t node)
{
	request_serve(req, &(struct request_args){ .node = node },
		      serve_readlink);
}

static int serve_open(struct request *request)
{
	struct visit *visit = &request->visit;
	struct mount *mount = visit->mount;
	struct opened opened;
	int rc = namespace_open(visit, &opened);

	if (rc < 0)
		return rc;

	/* A text has no size until it is made, so it bypasses the page cache.
	 */
	const struct fuse_file_info file = { .fh = ++mount->shared->last_handle,
					     .direct_io = opened.text != NULL,
					     .keep_cache = opened.text == NULL,
					     .noflush = true };
	rc = handles_put(mount->handles, file.fh, &opened, &visit->query.err);
	if (rc == 0 && fuse_reply_open(request->req, &file) == -ENOENT)
		handles_drop(mount->handles, file.fh);
	return rc;
}

static void fs_open(fuse_req_t req, fuse_ino_t node,
		    struct fuse_file_info *file)
{
	/* Root can remount the filesystem read-write behind our back. */
	if ((file->flags & O_ACCMODE) != O_RDONLY)
		fuse_reply_err(req, EROFS);
	else
		request_serve(req, &(struct request_args){ .node = node },
			      serve_open);
}

/* Replies and returns 0, or returns -ESTALE. */
static int reply_from_handle(fuse_req_t req, const struct request_args *args)
{
	const struct mount *mount = fuse_req_userdata(req);
	auto_free char *data = malloc(args->size + 1);
	ssize_t length = data ? handles_read(mount->handles, args->handle, data,
					     args->size, args->offset) :
				-ENOMEM;

	if (length == -ESTALE)
		return -ESTALE;
	if (length < 0)
		fuse_reply_err(req, (int)-length);
	else
		fuse_reply_buf(req, data, (size_t)length);
	return 0;
}

static int serve_stale_read(struct request *request)
{
	struct visit *visit = &request->visit;
	struct opened opened;
	int rc = namespace_open(visit, &opened);

	if (rc == 0)
		rc = handles_put(visit->mount->handles, request->args.handle,
				 &opened, &visit->query.err);
	if (rc == 0 && reply_from_handle(request->req, &request->args) < 0)
		return error_set(&visit->query.err, EIO,
				 "%s keeps changing in the cache, or cannot be "
				 "read; check the cache's disk",
				 visit->path);
	return rc;
}

static void fs_read(fuse_req_t req, fuse_ino_t node, size_t size, off_t offset,
		    struct fuse_file_info *file)
{
	const struct request_args args = {
		.node = node, .handle = file->fh, .size = size, .offset = offset
	};

	if (reply_from_handle(req, &args) < 0)
		request_serve(req, &args, serve_stale_read);
}

static void fs_release(fuse_req_t req, fuse_ino_t node,
		       struct fuse_file_info *file)
{
	const struct mount *mount = fuse_req_userdata(req);

	(void)node;
	handles_drop(mount->handles, file->fh);
	fuse_reply_err(req, 0);
}

/* The wait belongs here: readdir holds the directory's lock in the kernel. */
static int serve_opendir(struct request *request)
{
	bool immutable = request->visit.place.kind == PLACE_SNAPSHOT;
	const struct fuse_file_info file = { .cache_readdir = immutable,
					     .keep_cache = immutable };
	int rc = namespace_list(&request->visit, 0, NULL, NULL);

	if (rc == 0)
		fuse_reply_open(request->req, &file);
	return rc;
}

static void fs_opendir(fuse_req_t req, fuse_ino_t node,
		       struct fuse_file_info *file)
{
	(void)file;
	request_serve(req, &(struct request_args){ .node = node },
		      serve_opendir);
}

struct page {
	fuse_req_t req;
	char *data;
	size_t size;
	size_t used;
};

static bool add_to_page(void *arg, const char *name, const struct stat *st,
			off_t next)
{
	struct page *page = arg;
	size_t room = page->size - page->used;
	size_t needed = fuse_add_direntry(page->req, page->data + page->used,
					  room, name, st, next);

	if (needed > room)
		return false;
	page->used += needed;
	return true;
}

static int serve_readdir(struct request *request)
{
	auto_free char *data = malloc(request->args.size + 1);
	struct page page = { request->req, data, request->args.size, 0 };

	if (!data)
		return error_no_memory(&request->visit.query.err);

	int rc = namespace_list(&request->visit, request->args.offset,
				add_to_page, &page);
	if (rc == 0)
		fuse_reply_buf(request->req, data, page.used);
	return rc;
}

static void fs_readdir(fuse_req_t req, fuse_ino_t node, size_t size,
		       off_t offset, struct fuse_file_info *file)
{
	const struct request_args args = { .node = node,
					   .size = size,
					   .offset = offset };

	(void)file;
	request_serve(req, &args, serve_readdir);
}

const struct fuse_lowlevel_ops handlers = {
	.init = fs_init,
	.lookup = fs_lookup,
	.forget = fs_forget,
	.getattr = fs_getattr,
	.readlink = fs_readlink,
	.open = fs_open,
	.read = fs_read,
	.release = fs_release,
	.opendir = fs_opendir,
	.readdir = fs_readdir,
};
