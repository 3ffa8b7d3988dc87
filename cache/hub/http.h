/*
 * Single HTTP exchanges. They all run on one network thread, because that is
 * the only way libcurl shares connections; callers block until theirs ends.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define URL_SIZE 8192
#define ORIGIN_SIZE 320

struct http;

struct http_reply {
	long status;
	uint64_t offset; /* in the resource, of the next body byte */
	int64_t wait_ms; /* how long the server asks us to stay away, or 0 */
	bool connected;	 /* set even on failure */
	bool hopeless;	 /* a failure that trying again will not cure */
	char error_code[64];
	char error_message[256];
	char location[URL_SIZE]; /* absolute */
	char next_page[URL_SIZE];
};

struct http_request {
	const char *url;
	const char *token; /* or NULL */
	uint64_t offset;   /* asks for the bytes from here on */
	uint64_t end;	   /* and up to here, unless it is 0 */
	bool compressed;
	bool alone; /* on a connection that carries nothing else meanwhile */
	const atomic_bool *abandoned; /* cancels it once set; or NULL */
	int64_t connect_ms;
	/* The exchange is cut off at this clock_ms. The sink may move it. */
	int64_t deadline_ms;
	/* Takes the body of a 200 or 206, on the network thread. */
	int (*sink)(void *arg, uint64_t offset, const char *data, size_t length,
		    struct error *err);
	void *sink_arg;
};

/* Starts nothing until the first exchange. Call it before any thread. */
int http_new(struct http **out, struct error *err);
void http_free(struct http *http);

/*
 * Sends one GET and follows no redirect. Any status is a success. Fails with
 * -EHOSTUNREACH and a bare cause, with the sink's error, or with -ECANCELED.
 */
int http_get(struct http *http, struct http_request *request,
	     struct http_reply *reply, struct error *err);

/* Sleeps until a clock_ms. False if cancelled or `abandoned` (may be NULL). */
bool http_sleep(struct http *http, int64_t until_ms,
		const atomic_bool *abandoned);

/* Ends every exchange and sleep, now and to come. */
void http_cancel(struct http *http);

/* "scheme://host:port", or false if `url` is no plain http(s) URL. */
bool url_origin(const char *url, char origin[ORIGIN_SIZE]);

/* Makes `reference` absolute against `base`. */
bool url_join(const char *base, const char *reference, char url[URL_SIZE]);
