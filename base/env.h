/* Environment variables, read as Hugging Face's tools read them. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* NULL if unset or empty. */
const char *env_get(const char *name);

/* 1, ON, YES or TRUE, in any case. */
bool env_is_true(const char *name);

/* The variable as a path, with ~ and $NAME expanded. False if it is unset. */
bool env_path(const char *name, char path[PATH_MAX]);

/* Expands a leading ~, which the shell does not do after "cache=". */
bool env_expand_home(const char *text, char path[PATH_MAX]);

/* $XDG_CACHE_HOME or ~/.cache. False if the user has no home. */
bool env_cache_home(char path[PATH_MAX]);
