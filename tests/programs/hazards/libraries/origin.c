/* Finds its plugin by RUNPATH and by $ORIGIN, which work only if dlopen sees the true caller. */
#include "plugin.h"

int main(void) {
    CHECK(chdir("/") == 0);
    run_and_unload(dlopen("libplugin.so", RTLD_NOW), WORK_SECONDS);
    run_and_unload(dlopen("$ORIGIN/plugins/libplugin.so", RTLD_NOW), WORK_SECONDS);
    spent(2 * WORK_SECONDS, "main;in_plugin");
}
