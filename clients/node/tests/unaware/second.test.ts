import { declareTests } from "./suite.js";

declareTests(100, 200);
