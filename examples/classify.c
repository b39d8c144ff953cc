/* Prints the five likeliest classes of a picture, by an exported ResNet-18. classify.py builds it.

       classify resnet18.weights labels.txt picture.ppm

   The picture is a binary PPM of 224x224. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "resnet18.h"

enum { SIDE = 224, CLASSES = 1000, SHOWN = 5 };
static const float MEAN[3] = {0.485f, 0.456f, 0.406f}, DEVIATION[3] = {0.229f, 0.224f, 0.225f};

static void require(int holds, const char *path, const char *what) {
    if (!holds) fprintf(stderr, "%s is not %s\n", path, what), exit(1);
}

int main(int argc, char **argv) {
    static unsigned char bytes[SIDE * SIDE][3];
    static float pixels[3][SIDE * SIDE], scores[CLASSES];
    static char labels[CLASSES][256];
    if (argc != 4) return fputs("usage: classify WEIGHTS LABELS PICTURE\n", stderr), 2;

    void *weights = aligned_alloc(64, CINNLITE_RESNET18_WEIGHTS_BYTES);
    FILE *file = fopen(argv[1], "rb");
    require(weights && file && fread(weights, CINNLITE_RESNET18_WEIGHTS_BYTES, 1, file), argv[1], "the weights");

    file = fopen(argv[2], "r");
    for (int n = 0; n < CLASSES; n++)
        require(file && fscanf(file, " %255[^\r\n]", labels[n]) == 1, argv[2], "a line for each class");

    int width, height, most;
    file = fopen(argv[3], "rb");
    int has_head = file && fscanf(file, "P6 %9d %9d %9d%*c", &width, &height, &most) == 3;
    require(has_head && width == SIDE && height == SIDE && most == 255 && fread(bytes, sizeof bytes, 1, file),
            argv[3], "a binary PPM of 224x224");
    for (int c = 0; c < 3; c++)
        for (int n = 0; n < SIDE * SIDE; n++) pixels[c][n] = (bytes[n][c] / 255.0f - MEAN[c]) / DEVIATION[c];

    int code = resnet18(pixels[0], weights, scores);
    if (code) return fprintf(stderr, "resnet18 returned %d, which resnet18.h explains\n", code), 1;

    double total = 0;
    for (int n = 0; n < CLASSES; n++) total += exp(scores[n]);
    for (int place = 0; place < SHOWN; place++) {
        int best = 0;
        for (int n = 1; n < CLASSES; n++) best = scores[n] > scores[best] ? n : best;
        printf("%5.1f%%  %s\n", 100 * exp(scores[best]) / total, labels[best]);
        scores[best] = -INFINITY;
    }
    free(weights);
    return 0;
}
