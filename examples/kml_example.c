/* A 3x3 kernel over a 6x6 image, through the C interface:
 *   cc kml_example.c $(convolt config --cflags --libs) && ./a.out */
#include <stdio.h>

#include "conv.h"

int main(void) {
  float input[36], kernel[9], output[16];
  int i;
  for (i = 0; i < 36; ++i) input[i] = (float)(i + 1);
  for (i = 0; i < 9; ++i) kernel[i] = (float)(i + 1);

  conv2d_fp32(input, /* batch */ 1, /* channels */ 1, /* size */ 6, 6, kernel, /* size */ 3, 3,
              /* strides */ 1, 1, /* padding */ 0, 0, /* dilations */ 1, 1, /* bias */ NULL, output,
              /* channels */ 1);
  if (convolt_last_error()) {
    fprintf(stderr, "%s\n", convolt_last_error());
    return 1;
  }

  for (i = 0; i < 16; ++i) printf("%g%c", output[i], i % 4 == 3 ? '\n' : ' ');
  return 0;
}
