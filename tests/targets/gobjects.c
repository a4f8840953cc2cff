// For each line of input, makes a hundred objects. One in ten has a reference that is never
// dropped.

#include <glib-object.h>
#include <stdio.h>

#define SITE __attribute__((noinline, used))

typedef struct {
  GInitiallyUnowned parent;
} Widget;
typedef struct {
  GInitiallyUnownedClass parent;
} WidgetClass;

static GType widget_type;

SITE static void container_add(GPtrArray* container, Widget* widget) {
  g_ptr_array_add(container, g_object_ref_sink(widget));
  __asm__ volatile("");
}

SITE static void remember_focus(Widget* widget) {
  g_object_ref(widget);  // The forgotten reference.
  __asm__ volatile("");
}

SITE static void draw(Widget* widget) {
  g_object_unref(g_object_ref(widget));
  g_object_unref(g_object_new(G_TYPE_OBJECT, NULL));
  g_param_spec_unref(g_param_spec_boolean("shown", "", "", FALSE, G_PARAM_READABLE));
  __asm__ volatile("");
}

SITE static void show_window(int number) {
  GPtrArray* const container = g_ptr_array_new_with_free_func(g_object_unref);
  Widget* const widget = g_object_new(widget_type, NULL);
  container_add(container, widget);
  if (number % 10 == 0) remember_focus(widget);
  draw(widget);
  g_ptr_array_unref(container);
  __asm__ volatile("");
}

int main(void) {
  widget_type = g_type_register_static_simple(G_TYPE_INITIALLY_UNOWNED, "DemoWidget",
                                              sizeof(WidgetClass), NULL, sizeof(Widget), NULL, 0);
  show_window(1);
  (void)puts("ready");
  for (int letter = 0; fflush(stdout) == 0 && (letter = getchar()) != EOF;) {
    if (letter != '\n') continue;
    for (int number = 0; number < 100; ++number) show_window(number);
    (void)puts("done");
  }
  return 0;
}
