openapi: 3.0.3
info: { title: Pets, version: "2" }
servers:
  - url: https://api.test/{version}
    variables: { version: { default: v2 } }
paths:
  /pets/{id}:
    parameters:
      - { name: id, in: path, required: true, schema: { type: integer } }
    get:
      parameters:
        - { name: tags, in: query, schema: { type: array, items: { type: integer } } }
      responses: { 200: { description: A pet } }
  /pets/mine:
    get: {}
  /pets:
    post:
      parameters:
        - $ref: "#/components/parameters/Code"
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Pet" }
components:
  parameters:
    Code: { name: code, in: query, required: true, schema: { type: string } }
  schemas:
    Pet:
      type: object
      required: [id, name]
      properties:
        id: { type: integer, readOnly: true }
        name: { type: string }
        age: { type: integer, nullable: true, minimum: 0, exclusiveMinimum: true }
        mother: { $ref: "#/components/schemas/Pet" }
