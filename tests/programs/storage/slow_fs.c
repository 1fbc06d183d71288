/* Shows the working directory at a mount point. Each write takes 20 ms, and shared mappings are
   refused. Usage: slow_fs MOUNT-POINT */
#define FUSE_USE_VERSION 31
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse3/fuse.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static int root;

static const char *relative(const char *path) { return path[1] ? path + 1 : "."; }

static int outcome(long result) { return result < 0 ? -errno : (int)result; }

static void *on_init(struct fuse_conn_info *connection, struct fuse_config *config) {
    config->direct_io = config->hard_remove = 1;
    config->attr_timeout = config->entry_timeout = 0;
    return NULL;
}

static int on_getattr(const char *path, struct stat *status, struct fuse_file_info *file) {
    return outcome(file ? fstat(file->fh, status) : fstatat(root, relative(path), status, 0));
}

static int on_readdir(const char *path, void *out, fuse_fill_dir_t fill, off_t offset,
                      struct fuse_file_info *file, enum fuse_readdir_flags flags) {
    DIR *list = fdopendir(openat(root, relative(path), O_RDONLY));
    for (struct dirent *entry; (entry = readdir(list));) {
        fill(out, entry->d_name, NULL, 0, 0);
    }
    return closedir(list);
}

static int on_create(const char *path, mode_t mode, struct fuse_file_info *file) {
    int opened = outcome(openat(root, relative(path), file->flags, mode));
    file->fh = opened;
    return opened < 0 ? opened : 0;
}

static int on_open(const char *path, struct fuse_file_info *file) { return on_create(path, 0, file); }

static int on_read(const char *path, char *out, size_t size, off_t at, struct fuse_file_info *file) {
    return outcome(pread(file->fh, out, size, at));
}

static int on_write(const char *path, const char *in, size_t size, off_t at, struct fuse_file_info *file) {
    usleep(20000);
    return outcome(pwrite(file->fh, in, size, at));
}

static int on_release(const char *path, struct fuse_file_info *file) { return close(file->fh); }

static int on_mkdir(const char *path, mode_t mode) { return outcome(mkdirat(root, relative(path), mode)); }

static int on_unlink(const char *path) { return outcome(unlinkat(root, relative(path), 0)); }

static int on_rmdir(const char *path) { return outcome(unlinkat(root, relative(path), AT_REMOVEDIR)); }

static int on_rename(const char *from, const char *to, unsigned flags) {
    return outcome(renameat(root, relative(from), root, relative(to)));
}

int main(int argc, char **argv) {
    const struct fuse_operations operations = {
        .init = on_init,       .getattr = on_getattr, .readdir = on_readdir, .create = on_create,
        .open = on_open,       .read = on_read,       .write = on_write,     .release = on_release,
        .mkdir = on_mkdir,     .unlink = on_unlink,   .rmdir = on_rmdir,     .rename = on_rename,
    };
    char *arguments[] = {argv[0], "-f", "-oallow_other", argv[1]};
    root = open(".", O_RDONLY);
    return fuse_main(4, arguments, &operations, NULL);
}
