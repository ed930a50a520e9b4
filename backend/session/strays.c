#include "session/branches.h"

#include "base/map.h"
#include "changes/checkpoint.h"

static void add_all(struct map *set, const struct strings *list) {
    vec_each (item, list)
        map_put(set, *item, *item);
}

void strays_find(struct strays *strays, struct session *session, const struct strings *wanted,
                 bool thorough) {
    AUTO_JSON cJSON *ledger = ledger_load(session->workspace.store.folder);
    AUTO_STRINGS(present);
    AUTO(map_release) struct map in_text = {0};
    AUTO(map_release) struct map in_goal = {0};
    bool agreed_again = false;
    *strays = (struct strays){0};
    if (!json_first(json_get(ledger, "turns")))
        return;
    session_turns(session, &present);
    add_all(&in_text, &present);
    add_all(&in_goal, wanted ? wanted : &present);
    json_each (entry, json_get(ledger, "turns")) {
        bool has = map_get(&in_text, entry->string), wants = map_get(&in_goal, entry->string);
        bool made = !checkpoint_is_rewound(entry->string), told = cJSON_IsTrue(entry);
        if (told && has == made) {
            entry->type = cJSON_False;
            agreed_again = true;
        }
        if (has != wants && !checkpoint_exists(entry->string))
            strays->lost++;
        else if (wants != made && (has != wants || (thorough && !told && checkpoint_exists(entry->string))))
            strings_add(wants ? &strays->forward : &strays->back, entry->string);
    }
    if (agreed_again)
        ledger_save(session->workspace.store.folder, ledger, NULL);
}

void strays_release(struct strays *strays) {
    strings_release(&strays->back);
    strings_release(&strays->forward);
}
