import { declareTests } from "./suite.js";

declareTests(0, 100);
