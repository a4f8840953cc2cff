// A handler's result is never popped, so Lua's stack, which is one block, doubles again and again.

#include <lauxlib.h>

#include "steps.h"

static lua_State* lua;

static __attribute__((noinline)) void raise_event(int number) {
  require(lua_checkstack(lua, LUA_MINSTACK));
  lua_getglobal(lua, "on_event");
  lua_pushinteger(lua, number);
  require(lua_pcall(lua, 1, 1, 0) == LUA_OK && lua_isboolean(lua, -1));
}

static void step(void) {
  for (int number = 0; number < 50; ++number) raise_event(number);
}

int main(void) {
  lua = luaL_newstate();
  require(!luaL_dostring(lua, "function on_event(number) return number % 2 == 0 end"));
  return take_steps(step);
}
