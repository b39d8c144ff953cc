/* Prints the softmax of the numbers on its command line, by a kernel that cinnlite exported.
   docs/export.md shows how to make softmax.c and softmax.h, and how to build this. */
#include <stdio.h>
#include <stdlib.h>

#include "softmax.h"

int main(int argc, char **argv) {
    int count = argc - 1;
    float scores[argc], probabilities[argc];
    for (int n = 0; n < count; n++) {
        char *end;
        scores[n] = strtof(argv[n + 1], &end);
        if (end == argv[n + 1] || *end) {
            fprintf(stderr, "'%s' is not a number\n", argv[n + 1]);
            return 2;
        }
    }
    int code = softmax(1, count, scores, probabilities);
    if (code) {
        fprintf(stderr, "softmax returned %d, which softmax.h explains\n", code);
        return 1;
    }
    for (int n = 0; n < count; n++) printf("%.4f\n", probabilities[n]);
    return 0;
}
