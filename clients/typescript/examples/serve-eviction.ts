import { main } from "postern-decider";
import { keepPrimary } from "./eviction.js";

await main({ "keep-primary": keepPrimary });
