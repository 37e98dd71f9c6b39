#include "cli/cli.h"
#include "formats/write/output.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <zmq.h>

enum { KEY_CHARACTERS = 40 };

/* The umask gives the file its mode from the start, so that nobody can open it before a chmod. */
static bool write_certificate(const char *path, const char *text, mode_t mode, GError **error) {
    g_auto(GpOutput) output = {0};
    mode_t usual = umask(~mode & 0666);
    bool ok = gp_output_open(&output, path, error);
    umask(usual);
    return ok && gp_output_write(&output, text, strlen(text), error) &&
           gp_output_commit(&output, GP_FAIL, true, error);
}

/* Writes STEM.key, and STEM.key_secret which only its owner can read. Fails if either exists. */
static bool generate_keys(const char *stem, GError **error) {
    char public_key[KEY_CHARACTERS + 1], secret_key[KEY_CHARACTERS + 1];
    if (zmq_curve_keypair(public_key, secret_key) != 0)
        return gp_fail(error, GP_ERROR_IO, "this libzmq was built without CURVE; install another");
    g_autofree char *public_path = g_strconcat(stem, ".key", NULL),
                    *secret_path = g_strconcat(stem, ".key_secret", NULL);
    if (g_file_test(public_path, G_FILE_TEST_EXISTS) ||
        g_file_test(secret_path, G_FILE_TEST_EXISTS))
        return gp_fail(error, GP_ERROR_IO, "%s: a key of that name exists; choose another name",
                       stem);
    g_autofree char *public_text =
        g_strdup_printf("metadata\ncurve\n    public-key = \"%s\"\n", public_key);
    g_autofree char *secret_text =
        g_strdup_printf("%s    secret-key = \"%s\"\n", public_text, secret_key);
    return write_certificate(public_path, public_text, 0644, error) &&
           write_certificate(secret_path, secret_text, 0600, error);
}

static int keygen(GpContext *context, char **arguments, GError **error) {
    if (!generate_keys(arguments[0], error))
        return GP_EXIT_FAILED;
    printf("Give %s.key to the other side, and keep %s.key_secret.\n", arguments[0], arguments[0]);
    return GP_EXIT_DONE;
}

const GpCommand gp_keygen_command = {
    "keygen", "NAME", "Make a CURVE key pair, NAME.key and NAME.key_secret", 1, 1, NULL, keygen};
