# A 2 MW hall with 2,208 GPUs of three kinds. All its ratings and loads are assumptions.
#
# Any three of its four UPSs carry 2 MW. Each row has an A and a B busway, on one of the six pairs
# of UPSs, and each rack an A and a B PDU. The racks are provisioned for 80% of their GPUs' highest
# limit on all four UPSs. So the hall uses its reserve, and sheds load when a UPS is lost.
version: 2
name: mixed
platform: h100
redundancy: shed
devices:
  - {name: utility, level: utility, rating: 3.3MW}
  - {name: generator, level: generator, rating: 3.3MW}
  - name: main
    level: msb
    rating: 3.3MW
    feeds: [{device: utility, share: 1}, {device: generator, share: 0}]
  - &ups {name: ups-1, level: ups, parent: main, rating: 667kW, voltage: 415V, phases: 3}
  - {<<: *ups, name: ups-2}
  - {<<: *ups, name: ups-3}
  - {<<: *ups, name: ups-4}

  # Row 1
  - &busway {name: bus-1a, parent: ups-1, level: busway, rating: 800A, derate: 0.8, voltage: 415V, phases: 3}
  - {<<: *busway, name: bus-1b, parent: ups-2}
  - &pdu200 {name: r11-a, parent: bus-1a, level: pdu, rating: 200A, derate: 0.8, voltage: 415V, phases: 3}
  - {<<: *pdu200, name: r11-b, parent: bus-1b}
  - &gb200 {name: r11, feeds: [r11-a, r11-b], hosts: "r11n[01-18]", level: rack, platform: gb200-nvl72, lines: all}
  - {<<: *pdu200, name: r12-a, parent: bus-1a}
  - {<<: *pdu200, name: r12-b, parent: bus-1b}
  - {<<: *gb200, name: r12, feeds: [r12-a, r12-b], hosts: "r12n[01-18]"}
  - &pdu60 {name: r13-a, parent: bus-1a, level: pdu, rating: 60A, derate: 0.8, voltage: 415V, phases: 3}
  - {<<: *pdu60, name: r13-b, parent: bus-1b}
  - &mi300x {name: r13, feeds: [r13-a, r13-b], hosts: "r13n[1-4]", level: rack, platform: mi300x, psus: 0, meter: false, lines: all}
  - {<<: *pdu60, name: r14-a, parent: bus-1a}
  - {<<: *pdu60, name: r14-b, parent: bus-1b}
  - {<<: *mi300x, name: r14, feeds: [r14-a, r14-b], hosts: "r14n[1-4]"}
  - {<<: *pdu60, name: r15-a, parent: bus-1a}
  - {<<: *pdu60, name: r15-b, parent: bus-1b}
  - {<<: *mi300x, name: r15, feeds: [r15-a, r15-b], hosts: "r15n[1-4]"}
  - {<<: *pdu60, name: r16-a, parent: bus-1a}
  - {<<: *pdu60, name: r16-b, parent: bus-1b}
  - &h100 {name: r16, feeds: [r16-a, r16-b], hosts: "r16n[1-4]", level: rack, psus: 0, meter: false, lines: all}
  - {<<: *pdu60, name: r17-a, parent: bus-1a}
  - {<<: *pdu60, name: r17-b, parent: bus-1b}
  - {<<: *h100, name: r17, feeds: [r17-a, r17-b], hosts: "r17n[1-4]"}
  - {<<: *pdu60, name: r18-a, parent: bus-1a}
  - {<<: *pdu60, name: r18-b, parent: bus-1b}
  - {<<: *h100, name: r18, feeds: [r18-a, r18-b], hosts: "r18n[1-4]"}
  - &pdu100 {name: r19-a, parent: bus-1a, level: pdu, rating: 100A, derate: 0.8, voltage: 415V, phases: 3}
  - {<<: *pdu100, name: r19-b, parent: bus-1b}
  # The servers of each row's last rack hang on one line each.
  - &host {name: r19n1, feeds: [r19-a, r19-b], lines: L1, level: host, gpus: 8}
  - {<<: *host, name: r19n2, feeds: [r19-a, r19-b], lines: L2}
  - {<<: *host, name: r19n3, feeds: [r19-a, r19-b], lines: L3}
  - {<<: *host, name: r19n4, feeds: [r19-a, r19-b], lines: L1}

  # Row 2
  - {<<: *busway, name: bus-2a, parent: ups-3}
  - {<<: *busway, name: bus-2b, parent: ups-4}
  - {<<: *pdu200, name: r21-a, parent: bus-2a}
  - {<<: *pdu200, name: r21-b, parent: bus-2b}
  - {<<: *gb200, name: r21, feeds: [r21-a, r21-b], hosts: "r21n[01-18]"}
  - {<<: *pdu200, name: r22-a, parent: bus-2a}
  - {<<: *pdu200, name: r22-b, parent: bus-2b}
  - {<<: *gb200, name: r22, feeds: [r22-a, r22-b], hosts: "r22n[01-18]"}
  - {<<: *pdu60, name: r23-a, parent: bus-2a}
  - {<<: *pdu60, name: r23-b, parent: bus-2b}
  - {<<: *mi300x, name: r23, feeds: [r23-a, r23-b], hosts: "r23n[1-4]"}
  - {<<: *pdu60, name: r24-a, parent: bus-2a}
  - {<<: *pdu60, name: r24-b, parent: bus-2b}
  - {<<: *mi300x, name: r24, feeds: [r24-a, r24-b], hosts: "r24n[1-4]"}
  - {<<: *pdu60, name: r25-a, parent: bus-2a}
  - {<<: *pdu60, name: r25-b, parent: bus-2b}
  - {<<: *mi300x, name: r25, feeds: [r25-a, r25-b], hosts: "r25n[1-4]"}
  - {<<: *pdu60, name: r26-a, parent: bus-2a}
  - {<<: *pdu60, name: r26-b, parent: bus-2b}
  - {<<: *h100, name: r26, feeds: [r26-a, r26-b], hosts: "r26n[1-4]"}
  - {<<: *pdu60, name: r27-a, parent: bus-2a}
  - {<<: *pdu60, name: r27-b, parent: bus-2b}
  - {<<: *h100, name: r27, feeds: [r27-a, r27-b], hosts: "r27n[1-4]"}
  - {<<: *pdu60, name: r28-a, parent: bus-2a}
  - {<<: *pdu60, name: r28-b, parent: bus-2b}
  - {<<: *h100, name: r28, feeds: [r28-a, r28-b], hosts: "r28n[1-4]"}
  - {<<: *pdu100, name: r29-a, parent: bus-2a}
  - {<<: *pdu100, name: r29-b, parent: bus-2b}
  - {<<: *host, name: r29n1, feeds: [r29-a, r29-b], lines: L1}
  - {<<: *host, name: r29n2, feeds: [r29-a, r29-b], lines: L2}
  - {<<: *host, name: r29n3, feeds: [r29-a, r29-b], lines: L3}
  - {<<: *host, name: r29n4, feeds: [r29-a, r29-b], lines: L1}

  # Row 3
  - {<<: *busway, name: bus-3a, parent: ups-1}
  - {<<: *busway, name: bus-3b, parent: ups-3}
  - {<<: *pdu200, name: r31-a, parent: bus-3a}
  - {<<: *pdu200, name: r31-b, parent: bus-3b}
  - {<<: *gb200, name: r31, feeds: [r31-a, r31-b], hosts: "r31n[01-18]"}
  - {<<: *pdu200, name: r32-a, parent: bus-3a}
  - {<<: *pdu200, name: r32-b, parent: bus-3b}
  - {<<: *gb200, name: r32, feeds: [r32-a, r32-b], hosts: "r32n[01-18]"}
  - {<<: *pdu60, name: r33-a, parent: bus-3a}
  - {<<: *pdu60, name: r33-b, parent: bus-3b}
  - {<<: *mi300x, name: r33, feeds: [r33-a, r33-b], hosts: "r33n[1-4]"}
  - {<<: *pdu60, name: r34-a, parent: bus-3a}
  - {<<: *pdu60, name: r34-b, parent: bus-3b}
  - {<<: *mi300x, name: r34, feeds: [r34-a, r34-b], hosts: "r34n[1-4]"}
  - {<<: *pdu60, name: r35-a, parent: bus-3a}
  - {<<: *pdu60, name: r35-b, parent: bus-3b}
  - {<<: *mi300x, name: r35, feeds: [r35-a, r35-b], hosts: "r35n[1-4]"}
  - {<<: *pdu60, name: r36-a, parent: bus-3a}
  - {<<: *pdu60, name: r36-b, parent: bus-3b}
  - {<<: *h100, name: r36, feeds: [r36-a, r36-b], hosts: "r36n[1-4]"}
  - {<<: *pdu60, name: r37-a, parent: bus-3a}
  - {<<: *pdu60, name: r37-b, parent: bus-3b}
  - {<<: *h100, name: r37, feeds: [r37-a, r37-b], hosts: "r37n[1-4]"}
  - {<<: *pdu60, name: r38-a, parent: bus-3a}
  - {<<: *pdu60, name: r38-b, parent: bus-3b}
  - {<<: *h100, name: r38, feeds: [r38-a, r38-b], hosts: "r38n[1-4]"}
  - {<<: *pdu100, name: r39-a, parent: bus-3a}
  - {<<: *pdu100, name: r39-b, parent: bus-3b}
  - {<<: *host, name: r39n1, feeds: [r39-a, r39-b], lines: L1}
  - {<<: *host, name: r39n2, feeds: [r39-a, r39-b], lines: L2}
  - {<<: *host, name: r39n3, feeds: [r39-a, r39-b], lines: L3}
  - {<<: *host, name: r39n4, feeds: [r39-a, r39-b], lines: L2}

  # Row 4
  - {<<: *busway, name: bus-4a, parent: ups-2}
  - {<<: *busway, name: bus-4b, parent: ups-4}
  - {<<: *pdu200, name: r41-a, parent: bus-4a}
  - {<<: *pdu200, name: r41-b, parent: bus-4b}
  - {<<: *gb200, name: r41, feeds: [r41-a, r41-b], hosts: "r41n[01-18]"}
  - {<<: *pdu200, name: r42-a, parent: bus-4a}
  - {<<: *pdu200, name: r42-b, parent: bus-4b}
  - {<<: *gb200, name: r42, feeds: [r42-a, r42-b], hosts: "r42n[01-18]"}
  - {<<: *pdu60, name: r43-a, parent: bus-4a}
  - {<<: *pdu60, name: r43-b, parent: bus-4b}
  - {<<: *mi300x, name: r43, feeds: [r43-a, r43-b], hosts: "r43n[1-4]"}
  - {<<: *pdu60, name: r44-a, parent: bus-4a}
  - {<<: *pdu60, name: r44-b, parent: bus-4b}
  - {<<: *mi300x, name: r44, feeds: [r44-a, r44-b], hosts: "r44n[1-4]"}
  - {<<: *pdu60, name: r45-a, parent: bus-4a}
  - {<<: *pdu60, name: r45-b, parent: bus-4b}
  - {<<: *mi300x, name: r45, feeds: [r45-a, r45-b], hosts: "r45n[1-4]"}
  - {<<: *pdu60, name: r46-a, parent: bus-4a}
  - {<<: *pdu60, name: r46-b, parent: bus-4b}
  - {<<: *h100, name: r46, feeds: [r46-a, r46-b], hosts: "r46n[1-4]"}
  - {<<: *pdu60, name: r47-a, parent: bus-4a}
  - {<<: *pdu60, name: r47-b, parent: bus-4b}
  - {<<: *h100, name: r47, feeds: [r47-a, r47-b], hosts: "r47n[1-4]"}
  - {<<: *pdu60, name: r48-a, parent: bus-4a}
  - {<<: *pdu60, name: r48-b, parent: bus-4b}
  - {<<: *h100, name: r48, feeds: [r48-a, r48-b], hosts: "r48n[1-4]"}
  - {<<: *pdu100, name: r49-a, parent: bus-4a}
  - {<<: *pdu100, name: r49-b, parent: bus-4b}
  - {<<: *host, name: r49n1, feeds: [r49-a, r49-b], lines: L1}
  - {<<: *host, name: r49n2, feeds: [r49-a, r49-b], lines: L2}
  - {<<: *host, name: r49n3, feeds: [r49-a, r49-b], lines: L3}
  - {<<: *host, name: r49n4, feeds: [r49-a, r49-b], lines: L2}

  # Row 5
  - {<<: *busway, name: bus-5a, parent: ups-1}
  - {<<: *busway, name: bus-5b, parent: ups-4}
  - {<<: *pdu200, name: r51-a, parent: bus-5a}
  - {<<: *pdu200, name: r51-b, parent: bus-5b}
  - {<<: *gb200, name: r51, feeds: [r51-a, r51-b], hosts: "r51n[01-18]"}
  - {<<: *pdu200, name: r52-a, parent: bus-5a}
  - {<<: *pdu200, name: r52-b, parent: bus-5b}
  - {<<: *gb200, name: r52, feeds: [r52-a, r52-b], hosts: "r52n[01-18]"}
  - {<<: *pdu60, name: r53-a, parent: bus-5a}
  - {<<: *pdu60, name: r53-b, parent: bus-5b}
  - {<<: *mi300x, name: r53, feeds: [r53-a, r53-b], hosts: "r53n[1-4]"}
  - {<<: *pdu60, name: r54-a, parent: bus-5a}
  - {<<: *pdu60, name: r54-b, parent: bus-5b}
  - {<<: *mi300x, name: r54, feeds: [r54-a, r54-b], hosts: "r54n[1-4]"}
  - {<<: *pdu60, name: r55-a, parent: bus-5a}
  - {<<: *pdu60, name: r55-b, parent: bus-5b}
  - {<<: *mi300x, name: r55, feeds: [r55-a, r55-b], hosts: "r55n[1-4]"}
  - {<<: *pdu60, name: r56-a, parent: bus-5a}
  - {<<: *pdu60, name: r56-b, parent: bus-5b}
  - {<<: *h100, name: r56, feeds: [r56-a, r56-b], hosts: "r56n[1-4]"}
  - {<<: *pdu60, name: r57-a, parent: bus-5a}
  - {<<: *pdu60, name: r57-b, parent: bus-5b}
  - {<<: *h100, name: r57, feeds: [r57-a, r57-b], hosts: "r57n[1-4]"}
  - {<<: *pdu60, name: r58-a, parent: bus-5a}
  - {<<: *pdu60, name: r58-b, parent: bus-5b}
  - {<<: *h100, name: r58, feeds: [r58-a, r58-b], hosts: "r58n[1-4]"}
  - {<<: *pdu100, name: r59-a, parent: bus-5a}
  - {<<: *pdu100, name: r59-b, parent: bus-5b}
  - {<<: *host, name: r59n1, feeds: [r59-a, r59-b], lines: L1}
  - {<<: *host, name: r59n2, feeds: [r59-a, r59-b], lines: L2}
  - {<<: *host, name: r59n3, feeds: [r59-a, r59-b], lines: L3}
  - {<<: *host, name: r59n4, feeds: [r59-a, r59-b], lines: L3}

  # Row 6
  - {<<: *busway, name: bus-6a, parent: ups-2}
  - {<<: *busway, name: bus-6b, parent: ups-3}
  - {<<: *pdu200, name: r61-a, parent: bus-6a}
  - {<<: *pdu200, name: r61-b, parent: bus-6b}
  - {<<: *gb200, name: r61, feeds: [r61-a, r61-b], hosts: "r61n[01-18]"}
  - {<<: *pdu200, name: r62-a, parent: bus-6a}
  - {<<: *pdu200, name: r62-b, parent: bus-6b}
  - {<<: *gb200, name: r62, feeds: [r62-a, r62-b], hosts: "r62n[01-18]"}
  - {<<: *pdu60, name: r63-a, parent: bus-6a}
  - {<<: *pdu60, name: r63-b, parent: bus-6b}
  - {<<: *mi300x, name: r63, feeds: [r63-a, r63-b], hosts: "r63n[1-4]"}
  - {<<: *pdu60, name: r64-a, parent: bus-6a}
  - {<<: *pdu60, name: r64-b, parent: bus-6b}
  - {<<: *mi300x, name: r64, feeds: [r64-a, r64-b], hosts: "r64n[1-4]"}
  - {<<: *pdu60, name: r65-a, parent: bus-6a}
  - {<<: *pdu60, name: r65-b, parent: bus-6b}
  - {<<: *mi300x, name: r65, feeds: [r65-a, r65-b], hosts: "r65n[1-4]"}
  - {<<: *pdu60, name: r66-a, parent: bus-6a}
  - {<<: *pdu60, name: r66-b, parent: bus-6b}
  - {<<: *h100, name: r66, feeds: [r66-a, r66-b], hosts: "r66n[1-4]"}
  - {<<: *pdu60, name: r67-a, parent: bus-6a}
  - {<<: *pdu60, name: r67-b, parent: bus-6b}
  - {<<: *h100, name: r67, feeds: [r67-a, r67-b], hosts: "r67n[1-4]"}
  - {<<: *pdu60, name: r68-a, parent: bus-6a}
  - {<<: *pdu60, name: r68-b, parent: bus-6b}
  - {<<: *h100, name: r68, feeds: [r68-a, r68-b], hosts: "r68n[1-4]"}
  - {<<: *pdu100, name: r69-a, parent: bus-6a}
  - {<<: *pdu100, name: r69-b, parent: bus-6b}
  - {<<: *host, name: r69n1, feeds: [r69-a, r69-b], lines: L1}
  - {<<: *host, name: r69n2, feeds: [r69-a, r69-b], lines: L2}
  - {<<: *host, name: r69n3, feeds: [r69-a, r69-b], lines: L3}
  - {<<: *host, name: r69n4, feeds: [r69-a, r69-b], lines: L3}
