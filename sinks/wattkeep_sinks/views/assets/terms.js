// The terms of the trade, explained on each page that uses them.

const TERMS = {
  MSB: "Main switchboard: the largest breaker, at the top of a power tree.",
  SB: "Switchboard, between an MSB and the panels.",
  RPP: "Remote power panel: the breaker panel that feeds a few racks.",
  UPS: "Uninterruptible power supply.",
  PDU: "Power distribution unit: a rack's power strip.",
  PSU: "Power supply unit, in a rack or a server.",
  Dimmer: "The controller that lowers jobs' GPU power limits before a breaker is overloaded.",
  trigger: "The share of a limit at which Dimmer starts to cap.",
  P70: "The power that a device stayed under for 70% of a minute.",
  PUE: "Power usage effectiveness: all the site's power ÷ that of its IT. 1 is the best.",
  WUE: "Water usage effectiveness: litres of water for each kWh of IT.",
  COP: "Coefficient of performance: watts of heat removed for each watt of cooling.",
  NIC: "Network interface card.",
};

function termsCard(nodes) {
  const words = nodes.flatMap((node) => [...node.querySelectorAll("*")].map((each) => each.firstChild?.data ?? "")).join(" ");
  const used = Object.entries(TERMS).filter(([term]) => new RegExp(`\\b${term}s?\\b`).test(words));
  return used.length ? [element("section", "card terms", heading("h2", "Terms"), steps(used))] : [];
}
