#include "cli/commands.h"
#include "cli/options.h"
#include "report/checkup.h"

int command_doctor(int argc, char **argv) {
    bool as_json = false, live = false, healthy = true;
    const char *model = NULL;
    if (options_parse(argc, argv, NULL, {"json", .is_set = &as_json}, {"live", .is_set = &live},
                      {"model", .value = &model}) ||
        (model && !live))
        return command_usage("doctor");
    AUTO_JSON cJSON *findings = checkup_run(".");
    AUTO_BUF(text);
    if (live)
        checkup_try_model(model, findings);
    const char *section = NULL;
    json_each (finding, findings) {
        if (!streq(section, json_get_string(finding, "section")))
            buf_addf(&text, "%s%s\n", text.len ? "\n" : "", section = json_get_string(finding, "section"));
        buf_addf(&text, "  %-5s %s\n", json_get_string(finding, "status"),
                 json_get_string(finding, "message"));
        if (json_get(finding, "advice"))
            buf_addf(&text, "        %s\n", json_get_string(finding, "advice"));
        healthy &= !streq(json_get_string(finding, "status"), "error");
    }
    if (as_json)
        console_print_json(findings);
    else
        console_print(stdout, buf_str(&text));
    return healthy ? EXIT_COMPLETED : EXIT_FAILED;
}
