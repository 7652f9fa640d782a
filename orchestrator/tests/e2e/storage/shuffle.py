"""Does the same random file operations in two folders, and compares everything that they show.

Usage: shuffle.py SEED COUNT LAYERED PLAIN
"""

import fcntl
import mmap
import os
import random
import stat
import sys

seed, count = int(sys.argv[1]), int(sys.argv[2])


def describe(info):
    size = None if stat.S_ISDIR(info.st_mode) else info.st_size
    return oct(info.st_mode), info.st_nlink, info.st_uid, size


def through_mapping(fd, data):
    with mmap.mmap(fd, 0) as mapping:
        data = data[: len(mapping)]
        mapping[: len(data)] = data
        return os.pread(fd, 20000, 0), os.pwrite(fd, b"!", 0), mapping[:]


def history(root):
    dice, files = random.Random(seed), []
    os.mkdir(root)
    os.chdir(root)

    def path():
        return "/".join(dice.choices("abc", k=dice.choice([1, 1, 2, 2, 3])))

    def opened():
        extra = dice.choice([0, 0, os.O_TRUNC, os.O_APPEND, os.O_EXCL])
        files.append(os.open(path(), os.O_RDWR | os.O_CREAT | extra, dice.choice(modes)))
        if len(files) > 6:
            os.close(files.pop(0))

    def fd():
        return dice.choice(files or [-1])

    def data():
        return dice.randbytes(dice.choice([1, 100, 4096, 9000]))

    def stamp():
        name = path()
        os.utime(name, ns=(1, dice.randrange(10**18)), follow_symlinks=False)
        return os.lstat(name).st_mtime_ns

    modes = [0o755, 0o777, 0o700, 0o755, 0o500, 0o600, 0o444, 0]
    operations = [
        opened,
        opened,
        stamp,
        lambda: os.write(fd(), data()),
        lambda: os.pwrite(fd(), data(), dice.randrange(20000)),
        lambda: os.pread(fd(), 9000, dice.randrange(20000)),
        lambda: os.ftruncate(fd(), dice.randrange(20000)),
        lambda: os.posix_fallocate(fd(), dice.randrange(20000), 5000),
        lambda: os.fsync(fd()),
        lambda: os.fchmod(fd(), dice.choice(modes)),
        lambda: describe(os.fstat(fd())),
        lambda: fcntl.flock(fd(), fcntl.LOCK_EX | fcntl.LOCK_NB),
        lambda: through_mapping(fd(), data()),
        lambda: os.mkdir(path(), dice.choice(modes)),
        lambda: os.mkdir(path()),
        lambda: os.rmdir(path()),
        lambda: os.unlink(path()),
        lambda: os.unlink(path()),
        lambda: os.rename(path(), path()),
        lambda: os.rename(path(), path()),
        lambda: os.link(path(), path(), follow_symlinks=False),
        lambda: os.symlink(path(), path()),
        lambda: os.readlink(path()),
        lambda: os.chmod(path(), dice.choice(modes)),
        lambda: describe(os.lstat(path())),
        lambda: os.path.samefile(path(), path()),
        lambda: sorted(os.listdir(dice.choice([".", path()]))),
    ]
    for _ in range(count):
        index = dice.randrange(len(operations))
        try:
            yield index, operations[index]()
        except (OSError, ValueError) as error:
            yield index, f"failed: {error}"


layered, plain = (list(history(root)) for root in sys.argv[3:])
for number, (ours, theirs) in enumerate(zip(layered, plain)):
    if ours != theirs:
        sys.exit(f"operation {number}: {ours!r:.200} with the layer, {theirs!r:.200} without")
worked = sum(not str(result).startswith("failed") for _, result in plain)
assert worked > count // 4, f"only {worked} operations worked"
