// A C module for any Lua. The tests build it against each one's headers.

#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>
#include <stdlib.h>

static void* volatile last;

static int lose(lua_State* state) {
  last = malloc((size_t)luaL_checkinteger(state, 1));
  return 0;
}

static int call_back(lua_State* state) {
  lua_call(state, 0, 0);
  return 0;
}

static int run_in_new_vm(lua_State* state) {
  size_t length = 0;
  const char* const source = luaL_checklstring(state, 1, &length);
  lua_State* const other = luaL_newstate();
  if (luaL_loadbuffer(other, source, length, "=other") || lua_pcall(other, 0, 0, 0)) abort();
  lua_close(other);
  return 0;
}

int luaopen_lua_module(lua_State* state) {
  static const luaL_Reg functions[] = {
      {"lose", lose}, {"call_back", call_back}, {"run_in_new_vm", run_in_new_vm}, {NULL, NULL}};
  lua_newtable(state);
  for (const luaL_Reg* each = functions; each->name != NULL; ++each) {
    lua_pushcfunction(state, each->func);
    lua_setfield(state, -2, each->name);
  }
  return 1;
}
