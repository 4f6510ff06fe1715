// Where the viewer is, kept in the address: #stream=yard&panel=teach&region=door. A panel may add its own keys.

export const place = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export const linkTo = (where) => `#${new URLSearchParams(Object.entries(where).filter(([, value]) => value != null))}`;

// Change some keys of the present place, such as a filter, without adding a step for Back.
export function amend(changes) {
  history.replaceState(history.state, "", linkTo({ ...place(), ...changes }));
  dispatchEvent(new Event("hashchange"));
}
