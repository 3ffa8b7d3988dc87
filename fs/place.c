#include "fs/place.h"

#include <limits.h>

#include "base/str.h"

const char *const place_root_names[] = { ".for", ".repos", ".status", ".why",
					 NULL };

static const enum place_kind root_kinds[] = { PLACE_FOR, PLACE_REPOS,
					      PLACE_STATUS, PLACE_WHYS };

static int enter_org(struct place *place, const char *name,
		     enum place_kind kind)
{
	place->kind = kind;
	return name_is_org(name) && STR_COPY(place->org, name) ? 0 : -ENODATA;
}

static int enter_from_root(struct place *place, const char *name)
{
	for (size_t i = 0; place_root_names[i]; i++) {
		if (str_equal(name, place_root_names[i])) {
			place->kind = root_kinds[i];
			return 0;
		}
	}
	return enter_org(place, name, PLACE_ORG);
}

/* A container that has a view for its root can narrow it with another. */
static int enter_view(struct place *place, const char *name, struct error *err)
{
	struct target stated = { 0 }, view = { 0 };

	if (!strchr(name, '='))
		return -ENODATA;
	if (target_parse(&stated, name, err) < 0)
		return error_set(err, ENOENT, ".for/%s: %s", name, err->text);
	target_merge(&view, &stated, ORIGIN_FOR);
	target_merge(&view, &place->view, ORIGIN_FOR);
	place->view = view;
	place->has_view = true;
	place->kind = PLACE_ROOT;
	return 0;
}

static int enter_kernel(struct place *place, const char *name,
			enum place_kind kind)
{
	char text[NAME_PART_SIZE + NAME_MAX + 1];
	struct error ignored;

	STR_FORMAT(text, "%s/%s", place->org, name);
	if (kernel_name_parse(text, &place->name, &ignored) < 0)
		return -ENODATA;
	place->kind =
		kind == PLACE_REPO_LINK && name_is_commit(place->name.rev) ?
			PLACE_SNAPSHOT :
			kind;
	return 0;
}

static int enter(struct place *place, const char *name, struct error *err)
{
	switch (place->kind) {
	case PLACE_ROOT:
		return enter_from_root(place, name);
	case PLACE_FOR:
		return enter_view(place, name, err);
	case PLACE_REPOS:
		return enter_org(place, name, PLACE_REPOS_ORG);
	case PLACE_WHYS:
		return enter_org(place, name, PLACE_WHYS_ORG);
	case PLACE_ORG:
		return enter_kernel(place, name, PLACE_LINK);
	case PLACE_REPOS_ORG:
		return enter_kernel(place, name, PLACE_REPO_LINK);
	case PLACE_WHYS_ORG:
		return enter_kernel(place, name, PLACE_WHY);
	default:
		return -ENODATA;
	}
}

int place_parse(const char *path, struct place *place, struct error *err)
{
	*place = (struct place){ .kind = PLACE_ROOT };
	while (*path) {
		size_t length = strcspn(path, "/");
		char name[NAME_MAX + 1];

		if (place->kind == PLACE_SNAPSHOT)
			return STR_COPY(place->path, path) ? 0 : -ENODATA;
		if (!str_copy_n(name, sizeof(name), path, length))
			return -ENODATA;

		int rc = enter(place, name, err);
		if (rc < 0)
			return rc;
		path += length;
		str_skip(&path, "/");
	}
	return 0;
}
