/* Each thread is named for the function in which it stays. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, used))
/* Keeps a call from becoming a jump. */
#define RETURN_HERE __asm__ volatile("")

void bare_assembly(void);
void framed_assembly(void);

static volatile int size = 4096;

FRAME static void fixed_frame(void) {
    char buffer[256];
    read(STDIN_FILENO, buffer, 1);
}

/* The buffer holds the frames that an earlier call left. */
FRAME static void sized_frame(void) {
    char buffer[size];
    read(STDIN_FILENO, buffer, 1);
}

FRAME static void handle_signal(int number) {
    (void)number;
    sized_frame();
    RETURN_HERE;
}

FRAME static void in_handler(void) {
    signal(SIGUSR1, handle_signal);
    raise(SIGUSR1);
    RETURN_HERE;
}

FRAME static void spin(void) {
    while (size) {
    }
}

#define THREAD(function)                                                                           \
    FRAME static void *call_##function(void *unused) {                                             \
        pthread_setname_np(pthread_self(), #function);                                             \
        function();                                                                                \
        RETURN_HERE;                                                                               \
        return unused;                                                                             \
    }
THREAD(bare_assembly)
THREAD(framed_assembly)
THREAD(fixed_frame)
THREAD(sized_frame)
THREAD(in_handler)
THREAD(spin)

int main(void) {
    void *(*const starts[])(void *) = {call_bare_assembly, call_framed_assembly, call_fixed_frame,
                                       call_sized_frame,   call_in_handler,      call_spin};
    pthread_t thread;
    for (unsigned index = 0; index < sizeof starts / sizeof *starts; index++) {
        pthread_create(&thread, NULL, starts[index], NULL);
    }
    char byte;
    return (int)read(STDIN_FILENO, &byte, 1);
}
