// The address after `#` holds the whole view: `#nodes?q=rack%3Dr1&sort=-cpu&page=2`.

export function place() {
  const [, view, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  return { view: view || "overview", given: Object.fromEntries(new URLSearchParams(query)) };
}

export function address(view, given = {}) {
  const query = String(new URLSearchParams(Object.entries(given).filter(([, value]) => value)));
  return `#${view}${query && "?"}${query.replaceAll("%2F", "/")}`;
}

/** The present view with these changes, on its first page. */
export function changed(changes) {
  const { view, given } = place();
  return address(view, { ...given, page: "", ...changes });
}

/** The parameters that name a field. */
export function filters() {
  const { q, sort, page, id, hours, show, ...fields } = place().given;
  return fields;
}
