#include "fs/supervisor.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/message.h"
#include "base/str.h"
#include "fs/backings.h"
#include "fs/control.h"
#include "fs/inspector.h"
#include "fs/shared.h"
#include "fs/worker.h"

#define NOTIFY_RESEND 7 /* Linux 6.9 */
#define MAX_INSPECTORS 128
#define MAX_CRASHES 10
#define CRASH_WINDOW_MS 60000
#define STOP_GRACE_MS 3000

struct supervisor {
	struct mountpoint *mountpoint;
	const struct settings *settings;
	void (*on_ready)(void *arg); /* NULL once it has been called */
	void *arg;
	int signals;
	int shared;
	struct shared *memory;
	int control;  /* or -1 */
	pid_t worker; /* or 0 */
	struct error last_words;
	pid_t inspectors[MAX_INSPECTORS];
	unsigned int crashes;
	int64_t first_crash_ms;
	bool stopping;
};

/* In a new child: keeps `fds` as 3, 4, ... and nothing of the supervisor's. */
static bool settle_child(int *fds, int count, pid_t parent)
{
	sigset_t none;

	for (int i = 0; i < count; i++)
		fds[i] = fcntl(fds[i], F_DUPFD, 3 + count);
	for (int i = 0; i < count; i++)
		if (dup2(fds[i], 3 + i) < 0)
			return false;
	closefrom(3 + count);
	sigemptyset(&none);
	/* A terminal's Ctrl-C is for the supervisor to act on. */
	return setsid() >= 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
	       getppid() == parent && chdir("/") == 0 &&
	       sigprocmask(SIG_SETMASK, &none, NULL) == 0;
}

static int start_worker(struct supervisor *supervisor, struct error *err)
{
	const struct strings *given = &supervisor->settings->given;
	auto_free const char **argv = calloc(given->count + 3, sizeof(*argv));
	pid_t parent = getpid();
	int sockets[2];

	if (!argv)
		return error_no_memory(err);
	argv[0] = "kernelsfs";
	argv[1] = WORKER_COMMAND;
	memcpy(argv + 2, given->items, given->count * sizeof(*argv));
	if (message_pair(sockets) < 0)
		return error_errno(err, "cannot start a worker");

	auto_close int ours = sockets[0];
	auto_close int theirs = sockets[1];
	int fds[] = { supervisor->mountpoint->fd, supervisor->shared, theirs };
	pid_t pid = fork();
	if (pid < 0)
		return error_errno(err, "cannot start a worker");
	if (pid == 0) {
		if (settle_child(fds, ARRAY_LEN(fds), parent))
			execv("/proc/self/exe", (char **)argv);
		_exit(127);
	}
	supervisor->worker = pid;
	supervisor->control = take_fd(&ours);
	return 0;
}

static pid_t *find_inspector(struct supervisor *supervisor, pid_t pid)
{
	for (size_t i = 0; i < MAX_INSPECTORS; i++)
		if (supervisor->inspectors[i] == pid)
			return &supervisor->inspectors[i];
	return NULL;
}

/* If there can be none, the worker finds the socket closed. */
static void start_inspector(struct supervisor *supervisor, int socket)
{
	pid_t *slot = find_inspector(supervisor, 0);
	pid_t parent = getpid();
	pid_t pid = slot ? fork() : -1;

	if (pid == 0)
		_exit(settle_child(&socket, 1, parent) ? inspector_main(3) : 1);
	if (pid > 0)
		*slot = pid;
}

/* False if the worker has nothing to say just now. */
static bool hear_worker(struct supervisor *supervisor)
{
	struct control_message message;
	auto_close int fd = -1;
	ssize_t length = message_receive(supervisor->control, &message,
					 sizeof(message), &fd, 0);

	if (length < 0 && length != -ETIMEDOUT)
		close(take_fd(&supervisor->control));
	if (length != sizeof(message))
		return false;
	if (message.kind == CONTROL_NEW_INSPECTOR && fd >= 0) {
		start_inspector(supervisor, fd);
	} else if (message.kind == CONTROL_BACKING) {
		int rc = backings_serve(supervisor->memory,
					supervisor->mountpoint->fd,
					message.number, fd);

		message_send(supervisor->control, &rc, sizeof(rc), -1);
	} else if (message.kind == CONTROL_FAILED) {
		error_format(&supervisor->last_words, EIO, "%.*s",
			     ERROR_TEXT_SIZE - 1, message.error.text);
	} else if (message.kind == CONTROL_READY && supervisor->on_ready) {
		take_ptr (&supervisor->on_ready)(supervisor->arg);
	}
	return true;
}

static bool is_unmounted(const struct supervisor *supervisor)
{
	struct pollfd connection = { .fd = supervisor->mountpoint->fd };

	return poll(&connection, 1, 0) > 0;
}

/* A kill from outside says nothing about whether the next worker will live. */
static bool keeps_crashing(struct supervisor *supervisor, int status)
{
	if (status == 0 ||
	    (WIFSIGNALED(status) &&
	     (WTERMSIG(status) == SIGKILL || WTERMSIG(status) == SIGTERM)))
		return false;
	if (clock_ms() - supervisor->first_crash_ms > CRASH_WINDOW_MS) {
		supervisor->first_crash_ms = clock_ms();
		supervisor->crashes = 0;
	}
	return ++supervisor->crashes >= MAX_CRASHES;
}

static void describe_end(struct supervisor *supervisor, int status,
			 struct error *cause)
{
	while (supervisor->control >= 0 && hear_worker(supervisor))
		continue;
	if (supervisor->control >= 0)
		close(take_fd(&supervisor->control));
	if (supervisor->last_words.code)
		*cause = supervisor->last_words;
	else if (WIFSIGNALED(status))
		error_format(cause, EIO, "the worker was ended by signal %d",
			     WTERMSIG(status));
	else
		error_format(cause, EIO, "the worker exited with status %d",
			     WEXITSTATUS(status));
	supervisor->last_words.code = 0;
}

static int replace_worker(struct supervisor *supervisor, int status,
			  struct error *err)
{
	const struct fuse_out_header resend = { .len = sizeof(resend),
						.error = NOTIFY_RESEND };

	describe_end(supervisor, status, err);
	if (supervisor->on_ready)
		return error_result(err);
	if (supervisor->stopping || is_unmounted(supervisor))
		return 0;
	if (keeps_crashing(supervisor, status))
		return error_set(err, EIO,
				 "giving up on %s after %d failures in a "
				 "minute: %s",
				 supervisor->mountpoint->dir, MAX_CRASHES,
				 err->text);
	/* Without this, callers that were waiting would do so for ever. */
	if (write(supervisor->mountpoint->fd, &resend, sizeof(resend)) < 0)
		return error_set(err, EIO,
				 "giving up on %s, since a kernel before Linux "
				 "6.9 cannot pass requests to a new worker: %s",
				 supervisor->mountpoint->dir, err->text);
	log_warning("%s; starting another", err->text);
	return start_worker(supervisor, err);
}

static int reap(struct supervisor *supervisor, struct error *err)
{
	int status, rc = 0;

	for (pid_t pid;
	     (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
		pid_t *inspector = find_inspector(supervisor, pid);

		/* While it has a caller's uid, that caller can stop it. */
		if (inspector && WIFSTOPPED(status)) {
			kill(pid, SIGKILL);
		} else if (inspector) {
			*inspector = 0;
		} else if (pid == supervisor->worker && !WIFSTOPPED(status)) {
			supervisor->worker = 0;
			rc = replace_worker(supervisor, status, err);
		}
	}
	return rc;
}

/* Waits for one round of events, at most until `timeout_ms` if that is >= 0. */
static int attend(struct supervisor *supervisor, int timeout_ms,
		  struct error *err)
{
	struct pollfd events[] = {
		{ .fd = supervisor->signals, .events = POLLIN },
		{ .fd = supervisor->control, .events = POLLIN },
		{ .fd = supervisor->stopping ? -1 :
					       supervisor->mountpoint->fd },
	};
	struct signalfd_siginfo signal;

	if (TEMP_FAILURE_RETRY(poll(events, ARRAY_LEN(events), timeout_ms)) < 0)
		return error_errno(err, "cannot wait for the worker");
	if (events[1].revents)
		hear_worker(supervisor);
	if (events[2].revents)
		supervisor->stopping = true;
	while (read(supervisor->signals, &signal, sizeof(signal)) > 0)
		if (signal.ssi_signo != SIGCHLD)
			supervisor->stopping = true;
	return reap(supervisor, err);
}

static void stop_children(struct supervisor *supervisor)
{
	int64_t deadline_ms = clock_ms() + STOP_GRACE_MS;
	struct error ignored;

	if (supervisor->worker)
		kill(supervisor->worker, SIGTERM);
	for (int64_t left_ms;
	     supervisor->worker && (left_ms = deadline_ms - clock_ms()) > 0;)
		attend(supervisor, (int)left_ms, &ignored);
	if (supervisor->worker)
		kill(supervisor->worker, SIGKILL);
	for (size_t i = 0; i < MAX_INSPECTORS; i++)
		if (supervisor->inspectors[i])
			kill(supervisor->inspectors[i], SIGKILL);
	cleanup_close(&supervisor->control);
}

static int open_signals(struct error *err)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);

	int fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	return fd < 0 ? error_errno(err, "cannot watch for signals") : fd;
}

int supervise(struct mountpoint *mountpoint, const struct settings *settings,
	      void (*on_ready)(void *arg), void *arg, struct error *err)
{
	auto_close int signals = open_signals(err);
	auto_close int shared = signals < 0 ? signals : shared_create(err);
	struct supervisor supervisor = { .mountpoint = mountpoint,
					 .settings = settings,
					 .on_ready = on_ready,
					 .arg = arg,
					 .signals = signals,
					 .shared = shared,
					 .control = -1 };
	int rc = shared < 0 ? shared :
			      shared_map(shared, &supervisor.memory, err);

	if (rc == 0)
		rc = start_worker(&supervisor, err);
	while (rc == 0 && !supervisor.stopping)
		rc = attend(&supervisor, -1, err);
	supervisor.stopping = true;
	mountpoint_unmount(mountpoint);
	stop_children(&supervisor);
	return rc;
}
