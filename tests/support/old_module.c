/* A module that only says that it is guard 0.1.0, for the tests that clients refuse such a server. */

typedef int (*GetApi)(const char *name, void *function);
typedef void (*SetAttributes)(void *ctx, const char *name, int version, int api_version);

int RedisModule_OnLoad(void *ctx, void *argv, int argc) {
    (void)argv, (void)argc;
    SetAttributes set_attributes;
    /* A context begins with this function. */
    if ((*(GetApi *)ctx)("RedisModule_SetModuleAttribs", &set_attributes) != 0) return 1;
    set_attributes(ctx, "guard", 100, 1);
    return 0;
}
