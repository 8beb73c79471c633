/* Runs commands in a guest for the testbed, which speaks to it over a virtio
 * serial port, so that nothing but the experiment crosses the switch.
 *
 * evs_tools/testbeds/guests/agent.py is the other end. */

#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum message_type {
    /* From the host. */
    MSG_RUN,    /* The body is the arguments, each ended by a null byte. */
    MSG_PUT,    /* The body is a path, a null byte and the file's contents. */
    MSG_SIGNAL, /* 'value' is a signal for the job's process group. */

    /* To the host.  Job 0 ends when the agent is ready. */
    MSG_OUTPUT, /* The body is a piece of the job's output. */
    MSG_EXIT,   /* 'value' is the exit status, or minus the fatal signal. */
};

struct header {
    uint32_t type;
    uint32_t job;
    int32_t value;
    uint32_t length; /* Of the body that follows. */
};

struct job {
    uint32_t id;
    pid_t pid; /* 0 if the slot is free. */
    int fd;    /* Its output, or -1 after the end of that. */
};

#define MAX_JOBS 64
#define CHUNK 16384

static struct job jobs[MAX_JOBS];
static int port;

static void
receive(void *buffer, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t n = read(port, (char *) buffer + done, size - done);

        if (n <= 0) {
            errx(EXIT_FAILURE, "the host has gone");
        }
        done += n;
    }
}

/* Returns 0 or an errno. */
static int
write_fully(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t n = write(fd, (const char *) data + done, size - done);

        if (n < 0) {
            return errno;
        }
        done += n;
    }
    return 0;
}

static void
reply(struct header header, const char *body)
{
    if (write_fully(port, &header, sizeof header)
        || write_fully(port, body, header.length)) {
        err(EXIT_FAILURE, "cannot reply");
    }
}

/* Ends job 'id', which has no process, with 0 or an errno. */
static void
conclude(uint32_t id, int error)
{
    if (error) {
        const char *text = strerror(error);

        reply((struct header) {MSG_OUTPUT, id, 0, strlen(text)}, text);
    }
    reply((struct header) {MSG_EXIT, id, error != 0, 0}, NULL);
}

static struct job *
find_process(pid_t pid)
{
    for (struct job *job = jobs; job < &jobs[MAX_JOBS]; job++) {
        if (job->pid == pid) {
            return job;
        }
    }
    return NULL;
}

static void
execute(char *body, size_t length, int output)
{
    char **argv = calloc(length + 1, sizeof *argv);
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setpgid(0, 0);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    if (!argv || !freopen("/dev/null", "r", stdin)) {
        err(126, "%s", body);
    }
    for (size_t i = 0, at = 0; at < length; at += strlen(&body[at]) + 1) {
        argv[i++] = &body[at];
    }
    execvp(body, argv);
    err(127, "%s", body);
}

/* Returns 0 or an errno. */
static int
start_job(uint32_t id, char *body, size_t length)
{
    struct job *job = find_process(0);
    int fds[2];

    if (!job) {
        return EAGAIN;
    } else if (pipe2(fds, O_CLOEXEC)) {
        return errno;
    }

    pid_t pid = fork();
    int error = pid < 0 ? errno : 0;
    if (!pid) {
        execute(body, length, fds[1]);
    }
    close(fds[1]);
    if (error) {
        close(fds[0]);
        return error;
    }

    setpgid(pid, pid); /* A signal may come before the child has run. */
    fcntl(fds[0], F_SETFL, O_NONBLOCK);
    *job = (struct job) {.id = id, .pid = pid, .fd = fds[0]};
    return 0;
}

/* Returns 0 or an errno. */
static int
put_file(const char *body, size_t length)
{
    size_t skip = strlen(body) + 1;
    int fd = open(body, O_WRONLY | O_CREAT | O_TRUNC, 0755);

    if (fd < 0) {
        return errno;
    }

    int error = write_fully(fd, &body[skip], length - skip);
    close(fd);
    if (error) {
        unlink(body);
    }
    return error;
}

static void
handle_request(void)
{
    struct header header;

    receive(&header, sizeof header);
    char *body = calloc((size_t) header.length + 1, 1);
    if (!body) {
        err(EXIT_FAILURE, "cannot hold a request");
    }
    receive(body, header.length);

    if (header.type == MSG_RUN) {
        int error = start_job(header.job, body, header.length);

        if (error) {
            conclude(header.job, error);
        }
    } else if (header.type == MSG_PUT) {
        conclude(header.job, put_file(body, header.length));
    } else if (header.type == MSG_SIGNAL) {
        for (struct job *job = jobs; job < &jobs[MAX_JOBS]; job++) {
            if (job->pid && job->id == header.job) {
                kill(-job->pid, header.value);
            }
        }
    }
    free(body);
}

/* Passes on some of the job's output, and returns how much. */
static size_t
forward_output(struct job *job)
{
    char data[CHUNK];
    ssize_t n = read(job->fd, data, sizeof data);

    if (n > 0) {
        reply((struct header) {MSG_OUTPUT, job->id, 0, n}, data);
        return n;
    } else if (!n) {
        close(job->fd);
        job->fd = -1;
    }
    return 0;
}

/* As the first process, the agent also reaps orphans. */
static void
reap(void)
{
    int status;

    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        struct job *job = find_process(pid);

        if (job) {
            int value =
                WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);

            while (job->fd >= 0 && forward_output(job)) {
                continue;
            }
            if (job->fd >= 0) {
                close(job->fd);
            }
            job->pid = 0;
            reply((struct header) {MSG_EXIT, job->id, value, 0}, NULL);
        }
    }
}

int
main(int argc, char *argv[])
{
    sigset_t child;

    if (argc != 2) {
        errx(EXIT_FAILURE, "usage: agent PORT");
    }
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, NULL);
    int deaths = signalfd(-1, &child, SFD_CLOEXEC);

    port = open(argv[1], O_RDWR | O_CLOEXEC);
    if (port < 0 || deaths < 0) {
        err(EXIT_FAILURE, "%s", argv[1]);
    }
    conclude(0, 0);

    for (;;) {
        struct pollfd fds[MAX_JOBS + 2];
        struct signalfd_siginfo info;

        for (int i = 0; i < MAX_JOBS; i++) {
            fds[i] =
                (struct pollfd) {jobs[i].pid ? jobs[i].fd : -1, POLLIN, 0};
        }
        fds[MAX_JOBS] = (struct pollfd) {deaths, POLLIN, 0};
        fds[MAX_JOBS + 1] = (struct pollfd) {port, POLLIN, 0};
        poll(fds, MAX_JOBS + 2, -1);

        for (int i = 0; i < MAX_JOBS; i++) {
            if (fds[i].revents) {
                forward_output(&jobs[i]);
            }
        }
        if (fds[MAX_JOBS].revents && read(deaths, &info, sizeof info) > 0) {
            reap();
        }
        if (fds[MAX_JOBS + 1].revents) {
            handle_request();
        }
    }
}
