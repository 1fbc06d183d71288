/* Prints its arguments and variables, apart from ours, then writes a title over them as servers do. */
#include "../hazard.h"

int main(int argc, char **argv) {
    if (argc == 2) {
        worker(NULL);
        return 0;
    }
    char *self = strdup(argv[0]);
    for (int i = 0; i < argc; i++) {
        say("[%s]\n", argv[i]);
        memset(argv[i], 'x', strlen(argv[i]));
    }
    for (char **entry = environ; *entry; entry++) {
        if (strstr(*entry, "HPRUN_") != *entry && strstr(*entry, "LD_PRELOAD=") != *entry) {
            say("%.*s\n", (int)strcspn(*entry, "="), *entry);
        }
        char *original = *entry;
        *entry = strdup(original);
        memset(original, 'x', strlen(original));
    }
    in_child(worker);
    WANDER();
    return execl(self, self, "child", NULL);
}
