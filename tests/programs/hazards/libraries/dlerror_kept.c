/* The loader's last error is the program's own, whatever it calls in between. */
#include <dlfcn.h>

#include "../hazard.h"

static void *see_no_error(void *unused) {
    CHECK(dlerror() == NULL);
    return unused;
}

int main(int argc, char **argv) {
    see_no_error(NULL);
    CHECK(dlopen("libnone.so", RTLD_NOW) == NULL);
    WORK();
    in_thread(see_no_error);
    handle(SIGURG, SIG_IGN, 0);
    change_mask(SIG_BLOCK, all_signals());
    CHECK(execv("/no/such/program", argv) == -1 && system("true") == 0);
    const char *error = dlerror();
    CHECK(error != NULL && strstr(error, "libnone.so"));
}
