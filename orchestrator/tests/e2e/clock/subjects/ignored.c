// Makes blocking calls while a child ends, whose SIGCHLD is ignored. Prints each that notices.
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SIZE 3000000
static char sent[SIZE], received[SIZE];
static int failures;

static void expect(const char *name, int holds) {
    if (!holds) failures++, printf("%s: errno %d\n", name, errno);
}

static void await_sleep(pid_t pid) {
    char path[32], line[128] = "";
    sprintf(path, "/proc/%d/stat", pid);
    while (!strstr(line, ") S")) {
        FILE *file = fopen(path, "r");
        if (!file || !fgets(line, sizeof line, file)) _exit(1);
        fclose(file);
        usleep(1000);
    }
}

// Sends the parent a signal each time that it has gone to sleep.
static void disturb(int signal, int times) {
    while (times--) await_sleep(getppid()), kill(getppid(), signal);
    await_sleep(getppid());
}

static void end_a_child(void) {
    if (fork() == 0) disturb(SIGWINCH, 2), _exit(0);
}

static int child_succeeds(void) {
    int status = 1;
    return wait(&status) > 0 && status == 0;
}

// A child that reads all of it only after it has disturbed the writer.
static int slow_reader(int is_socket) {
    int ends[2];
    if (is_socket ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends)) exit(2);
    if (fork() == 0) {
        close(ends[1]);
        long total = 0;
        for (long count = 1; count > 0 && total < SIZE; total += count) {
            if (total < SIZE / 10) disturb(SIGHUP, 1);
            count = read(ends[0], received + total, SIZE - total);
        }
        _exit(total != SIZE || memcmp(sent, received, SIZE));
    }
    close(ends[0]);
    return ends[1];
}

static void handle(int signal) { (void)signal; }

int main(void) {
    for (int index = 0; index < SIZE; index++) sent[index] = index % 251;
    signal(SIGHUP, SIG_IGN), signal(SIGPIPE, SIG_IGN);
    struct iovec parts[] = {{sent, 1000000}, {sent, 0}, {sent + 1000000, 7}, {sent + 1000007, SIZE - 1000007}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 4};
    expect("write", write(slow_reader(0), sent, SIZE) == SIZE && child_succeeds());
    expect("writev", writev(slow_reader(0), parts, 4) == SIZE && child_succeeds());
    expect("send", send(slow_reader(1), sent, SIZE, 0) == SIZE && child_succeeds());
    expect("sendmsg", sendmsg(slow_reader(1), &message, 0) == SIZE && child_succeeds());

    int ends[2], epoll = epoll_create1(0);
    struct epoll_event event;
    struct timespec brief = {0, 300000000};
    sigset_t none;
    sigemptyset(&none);
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    if (fork() == 0) write(ends[1], "ab", 2), disturb(SIGHUP, 2), _exit(write(ends[1], "cd", 2) != 2);
    expect("MSG_WAITALL", recv(ends[0], received, 4, MSG_WAITALL) == 4 && child_succeeds());
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 300000}, sizeof(struct timeval));
    end_a_child();
    expect("recv", recv(ends[0], received, 1, 0) == -1 && errno == EAGAIN && child_succeeds());
    end_a_child();
    expect("epoll_wait", epoll_wait(epoll, &event, 1, 300) == 0 && child_succeeds());
    end_a_child();
    expect("sigtimedwait", sigtimedwait(&none, NULL, &brief) == -1 && errno == EAGAIN && child_succeeds());
    end_a_child();
    int set = semget(IPC_PRIVATE, 1, 0600);
    expect("semtimedop", semtimedop(set, &(struct sembuf){0, -1, 0}, 1, &brief) == -1 && errno == EAGAIN && child_succeeds());

    // What does cut a call short must go on doing so.
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle}, NULL);
    if (fork() == 0) disturb(SIGHUP, 2), disturb(SIGUSR1, 1), _exit(0);
    expect("a handler ends epoll_wait", epoll_wait(epoll, &event, 1, -1) == -1 && errno == EINTR && child_succeeds());
    if (pipe(ends)) return 2;
    if (fork() == 0) disturb(SIGHUP, 2), disturb(SIGUSR1, 1), _exit(0);
    expect("a handler ends a write", write(ends[1], sent, SIZE) == 65536 && child_succeeds());
    if (pipe(ends)) return 2;
    if (fork() == 0) disturb(SIGHUP, 2), _exit(0);
    close(ends[0]);
    expect("a reader that leaves ends a write", write(ends[1], sent, SIZE) == 65536 && child_succeeds());
    printf("%d calls were wrong\n", failures);
    return failures != 0;
}
