openapi: 3.0.3
info: { title: Orchard, version: "1" }
paths:
  /trees:
    post:
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/Tree" } } } }
  /sheds:
    post:
      requestBody: { content: { application/json: { schema: { items: { $ref: "#/components/schemas/Shed" } } } } }
  /gates:
    get:
      parameters: [{ name: side, in: query, schema: { type: string, pattern: "(" } }]
components:
  schemas:
    Id: { type: integer, readOnly: true }
    Record: { properties: { created: { type: string, readOnly: true } } }
    Tree:
      allOf:
        - $ref: "#/components/schemas/Record"
        - required: [id, owner, created, sort]
          properties:
            id: { $ref: "#/components/schemas/Id" }
            owner: { nullable: true, allOf: [{ $ref: "#/components/schemas/Id" }] }
            seed: { type: integer, minimum: -9223372036854776000, maximum: 18446744073709552000 }
    Shed: { properties: { doors: { type: whole } } }
