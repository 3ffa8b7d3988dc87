mount.kernelsfs(8)

# NAME

mount.kernelsfs - mount compute kernels from the Hugging Face Hub

# SYNOPSIS

*mount -t kernelsfs* _SOURCE_ _DIR_ [*-o* _OPTION_,...]++
*mount.kernelsfs* _SOURCE_ _DIR_ [*-sfnv*] [*-o* _OPTION_,...]

# DESCRIPTION

*mount*(8) runs this helper for the type kernelsfs. It returns once the mount
answers, which needs no network. _SOURCE_ is *hub* or the URL of a Hub.

The mount is always *ro*, *nosuid* and *nodev*, and its type in the table of
mounts is *fuse.kernelsfs*. *umount*(8) ends it.

*-f* checks everything and mounts nothing. *-s*, *-n* and *-v* are accepted and
change nothing.

_DIR_ can be */dev/fd/*_N_, an open /dev/fuse that another program has mounted.
That implies *nocaller*, and *-f* then means *foreground*.

# OPTIONS

Every setting in *kernelsfs*(1) but *endpoint* is an option, and an unknown
option is an error. Of the options of *mount*(8):

*rw*, *suid*, *dev*, *defaults*
	Accepted, and change nothing. A write fails with EROFS.

*noexec*
	Honoured, with a warning, because nothing can be loaded from such a mount.

*user*, *users*
	These imply *noexec*, so write *user,exec*. The mount then runs as the
	user who made it, with that user's cache. Unmount it with
	*fusermount3 -u*.

*nofail*, *noauto*, *\_netdev*, *x-*...
	Left to *mount*(8) and systemd. *\_netdev* is needed only if the cache is on
	a network filesystem.

*context*, *fscontext*, *defcontext*, *rootcontext*
	Passed to the kernel.

*remount*
	Cannot change a setting. Unmount, and mount again.

# FSTAB

```
hub /kernels kernelsfs nofail,cache_max=50G 0 0
```

If the cache has a filesystem of its own, add
*x-systemd.requires-mounts-for=*_CACHE_.

# SYSTEMD

Instead of an fstab line, enable *kernelsfs.service*, which mounts /kernels. For
another directory, enable an instance: *kernelsfs@srv-kernels.service* mounts
/srv/kernels. A unit is started once its mount answers, so a job can order
itself *After=* it.

*systemctl reload* moves the mount to the installed program while jobs go on, as
an upgrade of the Debian package does. It keeps the settings. *systemctl restart*
reads them again, but makes a new mount, and jobs and containers that use the
old one break.

# FILES

/etc/default/kernelsfs, /etc/default/kernelsfs@_INSTANCE_
	A unit's environment, if the file exists. *KERNELSFS_SOURCE* is _SOURCE_,
	and *KERNELSFS_OPTIONS* the list of options. Proxy variables go here too.

/var/cache/kernelsfs
	The default cache of root's mounts.

# EXIT STATUS

0 mounted, 1 wrong usage, 32 the mount failed.

# SEE ALSO

*kernelsfs*(1), *mount*(8), *fstab*(5), *systemd.mount*(5)
