// A gang's members: a bar for each task group or role, and under it each member that exists or is missing.

import { address } from "./address.js";
import { element } from "./dom.js";
import { counted, number } from "./format.js";
import { bar, faint, meter, toneOf } from "./parts.js";

export function members(gang) {
  return [
    element(
      "div.groups",
      gang.groups.map((each) => group(gang, each)),
    ),
    gang.moreGroups > 0 && faint(`and ${counted(gang.moreGroups, "more group")}; ${number(gang.missing)} missing in all`),
    gang.succeeded > 0 && faint(`${number(gang.succeeded)} succeeded`),
  ];
}

function group(gang, { name, minimum, placed, waiting, placeholders, missing, missingNames, members }) {
  const whole = Math.max(minimum, placed + placeholders, 1);
  const remarks = [
    waiting > 0 && `${number(waiting)} waiting`,
    placeholders > 0 && counted(placeholders, "placeholder"),
  ];
  const stem = commonStem(members.map(([pod]) => pod));
  const member = ([pod, state, node]) => {
    const href = address("pods", { namespace: gang.namespace, name: pod });
    const title = `${pod}: ${state}${node && ` on ${node}`}`;
    return element(
      `a.member.${toneOf(state)}`,
      { href, title, "aria-label": title, "data-key": pod },
      pod.slice(stem.length),
    );
  };
  const more = placed + waiting - members.length;
  return element(
    "div.group",
    { "data-key": name },
    meter(
      name || "members",
      `${number(placed)} placed`,
      minimum && number(minimum),
      bar(placed / whole, placeholders / whole),
      remarks,
    ),
    element(
      "div.members",
      stem && element("span.faint", `${stem}…`),
      members.map(member),
      more > 0 &&
        element(
          "a.member.plain",
          { href: address("gang", { id: gang.id }), "data-key": "and more" },
          `${number(more)} more`,
        ),
      missing > 0 &&
        element(
          "span.member.missing",
          { "data-key": "the missing" },
          `${number(missing)} missing`,
          missingNames && `: ${missingNames}`,
        ),
    ),
  );
}

/** What many names begin with, up to a dash. */
function commonStem(names) {
  const stems = [...(names[0] ?? "").matchAll(/-(?=.)/g)].map(({ index }) => names[0].slice(0, index + 1));
  return (
    (names.length > 3 && stems.findLast((stem) => names.every((name) => name.startsWith(stem) && name !== stem))) || ""
  );
}
