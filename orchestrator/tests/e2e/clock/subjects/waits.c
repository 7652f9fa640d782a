// Waits 100 s in each way that Linux has, and prints each one that ends wrongly, early or late.
// With the argument `disturbed`, a signal that it ignores arrives in the middle of each wait.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <mqueue.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define LONG 100
// Room for a loaded machine. A wait that began anew in the middle would be 50 s late.
#define SLACK 30
#define FAILS(call, error) ((call) == -1 && errno == (error))
#define SPAN (&(struct timespec){LONG, 0})

static int disturbed, failures, count, quiet[2];
static volatile int rings;
static sem_t posted;

static double now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static struct timespec *then(clockid_t clock) {
    static struct timespec time;
    clock_gettime(clock, &time);
    time.tv_sec += LONG;
    return &time;
}

static void check(const char *name, int (*wait_once)(void)) {
    double began = now(CLOCK_MONOTONIC), date = now(CLOCK_REALTIME);
    pid_t child = disturbed ? fork() : -1;
    if (child == 0) _exit(sleep(LONG / 2));
    int is_right = wait_once(), error = errno;
    double took = now(CLOCK_MONOTONIC) - began, drift = now(CLOCK_REALTIME) - date - took;
    if (child > 0) waitpid(child, NULL, 0);
    count++;
    if (!is_right || took < LONG || took > LONG + SLACK || drift > SLACK || drift < -SLACK) {
        printf("%s: right %d, errno %d, took %.3f, drift %.3f\n", name, is_right, error, took, drift);
        failures++;
    }
}
#define CHECK(name, ...) check(name, ({ int body(void) { __VA_ARGS__; } body; }))

static void ring(int signal) { rings += signal != 0; }
static void post(union sigval value) { sem_post(value.sival_ptr); }
static void *lock_and_stay(void *mutex) {
    pthread_mutex_lock(mutex);
    sem_post(&posted);
    while (pause()) {}
    return NULL;
}

static int timer(clockid_t clock, int flags, struct itimerspec setting) {
    int descriptor = timerfd_create(clock, 0);
    timerfd_settime(descriptor, flags, &setting, NULL);
    return descriptor;
}

static uint64_t ticks(int descriptor) {
    uint64_t ticks = 0;
    if (read(descriptor, &ticks, sizeof ticks) < 0) return 0;
    close(descriptor);
    return ticks;
}

static int limited_socket(int option) {
    int pair[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
    setsockopt(pair[0], SOL_SOCKET, option, &(struct timeval){LONG, 0}, sizeof(struct timeval));
    return pair[0];
}

static void sleeps(void) {
    CHECK("nanosleep", return syscall(SYS_nanosleep, SPAN, NULL) == 0);
    CHECK("clock_nanosleep", return clock_nanosleep(CLOCK_REALTIME, 0, SPAN, NULL) == 0);
    static clockid_t clock;
    clockid_t clocks[] = {CLOCK_MONOTONIC, CLOCK_REALTIME, CLOCK_BOOTTIME, CLOCK_TAI};
    for (int index = 0; index < 4; index++) {
        clock = clocks[index];
        CHECK("absolute sleep", return clock_nanosleep(clock, TIMER_ABSTIME, then(clock), NULL) == 0);
    }
    CHECK("the rest of a sleep that a handler ends",
          struct timespec left = {3 * LONG, 0};
          alarm(LONG);
          return FAILS(nanosleep(&left, &left), EINTR) && labs(left.tv_sec - 2 * LONG) < SLACK);
    CHECK("sigtimedwait",
          sigset_t none;
          sigemptyset(&none);
          return FAILS(sigtimedwait(&none, NULL, SPAN), EAGAIN));
}

static void polls(void) {
    static struct pollfd source;
    static struct epoll_event event;
    static fd_set set;
    static int epoll;
    source = (struct pollfd){quiet[0], POLLIN, 0};
    epoll = epoll_create1(0);
    CHECK("poll", return poll(&source, 1, LONG * 1000) == 0 && !source.revents);
    CHECK("ppoll", return ppoll(&source, 1, SPAN, NULL) == 0);
    CHECK("select",
          struct timeval left = {LONG, 0};
          FD_SET(quiet[0], &set);
          return syscall(SYS_select, quiet[0] + 1, &set, NULL, NULL, &left) == 0 &&
                 !FD_ISSET(quiet[0], &set) && left.tv_sec == 0);
    CHECK("pselect",
          FD_SET(quiet[0], &set);
          return pselect(quiet[0] + 1, &set, NULL, NULL, SPAN, NULL) == 0 && !FD_ISSET(quiet[0], &set));
    CHECK("epoll_wait", return epoll_wait(epoll, &event, 1, LONG * 1000) == 0);
    CHECK("epoll_pwait", return epoll_pwait(epoll, &event, 1, LONG * 1000, NULL) == 0);
    CHECK("epoll_pwait2", return syscall(SYS_epoll_pwait2, epoll, &event, 1, SPAN, NULL, 8) == 0);
    CHECK("SO_RCVTIMEO", char byte; return FAILS(recv(limited_socket(SO_RCVTIMEO), &byte, 1, 0), EAGAIN));
    CHECK("SO_SNDTIMEO",
          int full = limited_socket(SO_SNDTIMEO);
          while (send(full, &set, sizeof set, MSG_DONTWAIT) > 0) {}
          return FAILS(write(full, &set, sizeof set), EAGAIN));
}

static void locks(void) {
    static uint32_t word;
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    CHECK("futex", return FAILS(syscall(SYS_futex, &word, FUTEX_WAIT, 0, SPAN), ETIMEDOUT));
    CHECK("futex_waitv",
          uint64_t waiter[3] = {0, (uintptr_t)&word, 2};
          long result = syscall(449, waiter, 1, 0, then(CLOCK_REALTIME), CLOCK_REALTIME);
          return errno == ENOSYS ? !sleep(LONG) : FAILS(result, ETIMEDOUT));
    CHECK("pthread_cond_timedwait",
          pthread_mutex_lock(&mutex);
          return pthread_cond_timedwait(&never, &mutex, then(CLOCK_REALTIME)) == ETIMEDOUT);
    CHECK("sem_clockwait",
          return FAILS(sem_clockwait(&posted, CLOCK_MONOTONIC, then(CLOCK_MONOTONIC)), ETIMEDOUT));
    CHECK("semtimedop",
          int set = semget(IPC_PRIVATE, 1, 0600);
          return FAILS(semtimedop(set, &(struct sembuf){0, -1, 0}, 1, SPAN), EAGAIN));
    CHECK("mq_timedreceive",
          char byte;
          mqd_t queue = mq_open("/q", O_CREAT | O_RDWR, 0600, &(struct mq_attr){.mq_maxmsg = 1, .mq_msgsize = 1});
          return FAILS(mq_timedreceive(queue, &byte, 1, NULL, then(CLOCK_REALTIME)), ETIMEDOUT));
    CHECK("a lock that inherits priority",
          pthread_mutexattr_t kind;
          pthread_t holder;
          static pthread_mutex_t held;
          pthread_mutexattr_init(&kind);
          pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT);
          pthread_mutex_init(&held, &kind);
          pthread_create(&holder, NULL, lock_and_stay, &held);
          sem_wait(&posted);
          return pthread_mutex_timedlock(&held, then(CLOCK_REALTIME)) == ETIMEDOUT);
}

static void timers(void) {
    CHECK("alarm", alarm(5 * LONG); return alarm(LONG) > 4 * LONG && FAILS(pause(), EINTR));
    CHECK("setitimer",
          rings = 0;
          setitimer(ITIMER_REAL, &(struct itimerval){{LONG / 2, 0}, {LONG / 2, 0}}, NULL);
          while (rings < 2) pause();
          return alarm(0) > 0);
    CHECK("a POSIX timer",
          timer_t id;
          timer_create(CLOCK_REALTIME, NULL, &id);
          timer_settime(id, TIMER_ABSTIME, &(struct itimerspec){{0, 0}, *then(CLOCK_REALTIME)}, NULL);
          return FAILS(pause(), EINTR) && timer_delete(id) == 0);
    CHECK("a POSIX timer with a thread",
          timer_t id;
          struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = post};
          event.sigev_value.sival_ptr = &posted;
          timer_create(CLOCK_MONOTONIC, &event, &id);
          timer_settime(id, 0, &(struct itimerspec){{0, 0}, *SPAN}, NULL);
          return sem_wait(&posted) == 0);
    CHECK("timerfd", return ticks(timer(CLOCK_MONOTONIC, 0, (struct itimerspec){{0, 0}, *SPAN})) == 1);
    CHECK("an absolute timerfd",
          struct itimerspec at = {{0, 0}, *then(CLOCK_REALTIME)};
          return ticks(timer(CLOCK_REALTIME, TFD_TIMER_ABSTIME, at)) == 1);
    CHECK("a timerfd that is not read",
          int unread = timer(CLOCK_MONOTONIC, 0, (struct itimerspec){{45, 0}, {45, 0}});
          return sleep(LONG) == 0 && ticks(unread) == 2);
    CHECK("a timerfd under another number",
          int first = timer(CLOCK_MONOTONIC, 0, (struct itimerspec){{0, 0}, *SPAN}), second = dup(first);
          return dup(first) > 0 && close(first) == 0 && ticks(second) == 1);
}

static void readings(void) {
    CHECK("every way to read the date",
          struct timespec raw;
          struct timeval wrapped, direct;
          sleep(LONG);
          syscall(SYS_clock_gettime, CLOCK_REALTIME, &raw);
          syscall(SYS_gettimeofday, &direct, NULL);
          gettimeofday(&wrapped, NULL);
          long all[] = {raw.tv_sec, direct.tv_sec, wrapped.tv_sec, time(NULL), syscall(SYS_time, NULL),
                        now(CLOCK_REALTIME_COARSE)};
          for (int index = 0; index < 6; index++)
              if (labs(all[index] - (long)now(CLOCK_REALTIME)) > SLACK) return 0;
          return wrapped.tv_usec < 1000000 && now(CLOCK_PROCESS_CPUTIME_ID) < LONG);
    CHECK("a process that hides",
          prctl(PR_SET_DUMPABLE, 0);
          pid_t child = fork();
          if (child == 0) _exit(sleep(LONG));
          return waitpid(child, NULL, 0) == child && prctl(PR_GET_DUMPABLE) == 0);
}

int main(int count_of_arguments, char **arguments) {
    disturbed = count_of_arguments > 1 && !strcmp(arguments[1], "disturbed");
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ring}, NULL);
    if (pipe(quiet) || sem_init(&posted, 0, 0)) return 2;
    time_t began = time(NULL);
    sleeps(), polls(), locks(), timers(), readings();
    printf("began in %d; %d of %d waits were wrong\n", gmtime(&began)->tm_year + 1900, failures, count);
    return failures != 0;
}
