import { main } from "postern-decider";
import { capReplicas } from "./budget.js";

await main({ "cap-replicas": capReplicas });
