/* Getting a cold kernel in five round trips and not seven. For resolve.c. */
#pragma once

#include "resolver/resolve.h"

/* Called while the refs of `name` are on their way. */
void ahead_ask(struct resolver *resolver, struct query *query,
	       const struct kernel_name *name);

/*
 * Called once they have given a commit: asks for the listing and metadata of
 * the variant that is likely to win. False while those are on their way.
 */
bool ahead_fetch(struct resolver *resolver, struct query *query,
		 const struct kernel_name *name, bool may_guess,
		 const struct resolution *resolution);
