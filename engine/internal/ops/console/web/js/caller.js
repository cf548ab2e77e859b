// Knows whose token is in use, so that the pages offer only what it may do. The broker
// is what enforces that.

// Each role may do all that those before it may.
export const tokenRoles = {
  read: "look, but not at payloads",
  publish: "also publish and make requests",
  operate: "also see payloads, kick, purge, ban and delete",
  admin: "also manage users, roles and tokens, back up and reload",
};

// The role is undefined until the broker has named it.
export const caller = { name: undefined, role: undefined };

const rank = (role) => Object.keys(tokenRoles).indexOf(role);

export const may = (leastRole) => rank(caller.role) >= rank(leastRole);
