/* The subcommands that only the editor and the backend itself start. */
#include "base/file.h"
#include "cli/commands.h"
#include "sandbox/supervisor.h"
#include "serve/methods.h"
#include "web/html_markdown.h"

#include <unistd.h>

int command_serve(int argc, char **argv) {
    if (argc > 1)
        return command_usage("serve");
    methods_serve();
    return EXIT_COMPLETED;
}

/* html-to-markdown URL, from standard input to standard output */
int command_html(int argc, char **argv) {
    struct error err = {0};
    AUTO_BUF(html);
    AUTO_BUF(markdown);
    /* The page may have grown threefold on its way to UTF-8. */
    if (!file_read_fd(STDIN_FILENO, "the page", 3 * MAX_PAGE_BYTES, &html, &err) ||
        !html_to_markdown(&markdown, buf_str(&html), argv[1], &err))
        return command_fail(&err);
    return file_write_fd(STDOUT_FILENO, buf_str(&markdown)) ? EXIT_COMPLETED : EXIT_FAILED;
}

int command_executor(int argc, char **argv) {
    struct error err = {0};
    supervisor_main(argv + 1, &err);
    return command_fail(&err);
}
