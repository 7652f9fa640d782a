// Prints what the SDK throws: for each scripted error, in mid-stream, and for a refused request.
import { connect } from "./clients/index.mjs";

const client = await connect(process.argv[2]);
const thrown = (stream) => client.generate(stream).then(JSON.stringify, client.describe);
const names = [];
client.say("Hello");
for (let call = 0; call < 8; call++) names.push(await thrown(call === 7));
client.answer([["call_unknown", "a result with no call"]]);
console.log(...names, await thrown(false));
