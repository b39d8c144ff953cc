/* Teaches a network the sine, by a gradient that cinnlite exported. train.py says how to build it. */
#include <math.h>
#include <stdio.h>

#include "loss_value_and_grad.h"

enum { WEIGHTS = 3 * 16, POINTS = 64, STEPS = 5000 };

int main(void) {
    double weights[WEIGHTS], slopes[WEIGHTS], speed[WEIGHTS] = {0}, x[POINTS], y[POINTS], loss;
    for (int n = 0; n < WEIGHTS; n++) weights[n] = 0.5 * cos(n * n);
    for (int n = 0; n < POINTS; n++) y[n] = sin(x[n] = 6.0 * n / POINTS - 3);
    for (int step = 0; step <= STEPS; step++) {
        int code = loss_value_and_grad(weights, x, y, &loss, slopes);
        if (code) {
            fprintf(stderr, "the kernel returned %d, which its header explains\n", code);
            return 1;
        }
        if (step % 1000 == 0) printf("step %4d: loss %.6f\n", step, loss);
        for (int n = 0; n < WEIGHTS; n++) weights[n] -= speed[n] = 0.9 * speed[n] + 0.02 * slopes[n];
    }
    return 0;
}
