/* How the supervisor, its worker and its inspectors talk. */
#pragma once

#include "resolver/caller.h"

/* The descriptors that a worker starts with. */
enum {
	WORKER_FUSE_FD = 3,
	WORKER_SHARED_FD,
	WORKER_CONTROL_FD,
	WORKER_FD_END
};

/* From the worker to the supervisor. */
struct control_message {
	enum {
		CONTROL_READY,
		CONTROL_FAILED,
		CONTROL_NEW_INSPECTOR, /* for the socket that comes along */
		CONTROL_BACKING, /* see backings_serve; answered with an int */
	} kind;
	uint64_t number;
	struct error error;
};

/* An inspector that takes longer than this ends itself, if it can. */
#define INSPECTION_S 5

/*
 * From the worker to an inspector, which answers with a struct caller and, if
 * it can, a witness: see inspector.h.
 */
struct inspection {
	pid_t tid;
	bool identify_only;
};
