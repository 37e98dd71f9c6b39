/* Blurs an array with libgpipe: cc blur.c $(pkg-config --cflags --libs gpipe) */
#include <gpipe/gpipe.h>
#include <stdio.h>

int main(void) {
    float image[5][5] = {[2][2] = 9};
    gpipe_options options = {.struct_size = sizeof options, .yaml = "stages: [box: 3]"};
    gpipe_frame frame = {.struct_size = sizeof frame,
                         .layout = {.dtype = GPIPE_FLOAT32, .rank = 2, .shape = {5, 5}},
                         .data = image};
    gpipe_error *error = NULL;
    gpipe_pipeline *pipeline = gpipe_pipeline_new(&options, &error);
    gpipe_job *job = pipeline ? gpipe_submit(pipeline, &frame, &error) : NULL;
    bool ok = job && gpipe_job_wait(job, &error);
    if (ok)
        printf("%g\n", ((const float *)gpipe_job_result(job, 0)->data)[6]);
    else
        (void)fprintf(stderr, "%s\n", gpipe_error_message(error));
    gpipe_error_free(error);
    gpipe_job_free(job);
    gpipe_pipeline_free(pipeline);
    return !ok;
}
