// Embeds Lua, and runs a script without protection.

#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>

int main(int count, char** arguments) {
  lua_State* const state = luaL_newstate();
  luaL_openlibs(state);
  if (count < 2 || luaL_loadfile(state, arguments[1]) != 0) return 1;
  lua_call(state, 0, 0);
  lua_close(state);
  return 0;
}
