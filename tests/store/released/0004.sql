BEGIN TRANSACTION;
CREATE TABLE dejavu_alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT dejavu_alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "dejavu_alembic_version" VALUES('0004');
CREATE TABLE dejavu_clusters (
	"key" VARCHAR(64) NOT NULL, 
	description JSON NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "dejavu_clusters" VALUES('71b4eef440b9c6a6','{"engine": "spark", "version": "4.0.0", "address": "offline", "defaults": {"spark.sql.shuffle.partitions": 200, "spark.driver.memory": 2048, "spark.executor.memory": 4096}, "shape": {"cores": "1", "tasks run in": "executors", "memory fraction": "0.6"}, "settings_at_launch": true, "atomic_writes": true}');
CREATE TABLE dejavu_dags (
	dag_id VARCHAR(250) NOT NULL, 
	runs DOUBLE NOT NULL, 
	hits DOUBLE NOT NULL, 
	misses DOUBLE NOT NULL, 
	cost_gb_s DOUBLE NOT NULL, 
	saved_gb_s DOUBLE NOT NULL, 
	saved_error DOUBLE NOT NULL, 
	trial_gb_s DOUBLE NOT NULL, 
	trial_seconds DOUBLE NOT NULL, 
	saved_variance DOUBLE NOT NULL, 
	PRIMARY KEY (dag_id)
);
INSERT INTO "dejavu_dags" VALUES('dag',3.0,1.0,2.0,300.0,0.0,20.0,140.0,0.067635059356689453,400.0);
CREATE TABLE dejavu_days (
	day INTEGER NOT NULL, 
	dag_id VARCHAR(250) NOT NULL, 
	runs DOUBLE NOT NULL, 
	hits DOUBLE NOT NULL, 
	misses DOUBLE NOT NULL, 
	cost_gb_s DOUBLE NOT NULL, 
	saved_gb_s DOUBLE NOT NULL, 
	saved_error DOUBLE NOT NULL, 
	trial_gb_s DOUBLE NOT NULL, 
	trial_seconds DOUBLE NOT NULL, 
	PRIMARY KEY (day, dag_id)
);
INSERT INTO "dejavu_days" VALUES(20820,'dag',3.0,1.0,2.0,300.0,0.0,20.0,140.0,0.067635059356689453);
CREATE TABLE dejavu_encryption (
	id INTEGER NOT NULL, 
	key_check TEXT, 
	needs_vacuum BOOLEAN NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "dejavu_encryption" VALUES(1,'gAAAAABrQNbkb9CDHWR7nXuE7Pjq41-DF-eznl04E7cuboEV7EhMkfYFtF0KWU-yioTtsLzVaROdxjuWv7K2-sub2Cu_2VXmJw==',0);
CREATE TABLE dejavu_events (
	id VARCHAR(64) NOT NULL, 
	at DOUBLE NOT NULL, 
	kind VARCHAR(64) NOT NULL, 
	detail TEXT NOT NULL, 
	cluster VARCHAR(64) NOT NULL, 
	template VARCHAR(64) NOT NULL, 
	signature VARCHAR(64) NOT NULL, 
	dag_id VARCHAR(250) NOT NULL, 
	task_id VARCHAR(250) NOT NULL, 
	actor VARCHAR(250) NOT NULL, 
	announced BOOLEAN NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "dejavu_events" VALUES('99d42f3c854f408eb8fbf740a9077561',1798889553.4104793,'promoted','spark.driver.memory=641, spark.executor.memory=612','71b4eef440b9c6a6','','72b65600f3a6d740','','','',0);
INSERT INTO "dejavu_events" VALUES('31d0c61c78024eda98fb027482335862',1798889553.415555,'promoted','spark.driver.memory=641, spark.executor.memory=612, spark.sql.shuffle.partitions=2','71b4eef440b9c6a6','','297fa24b010054a5','','','',0);
CREATE TABLE dejavu_families (
	name VARCHAR(250) NOT NULL, 
	warehouse VARCHAR(64) NOT NULL, 
	source TEXT NOT NULL, 
	columns JSON NOT NULL, 
	strata JSON NOT NULL, 
	endpoint JSON NOT NULL, 
	caps JSON NOT NULL, 
	sight VARCHAR(64) NOT NULL, 
	fingerprint VARCHAR(64) NOT NULL, 
	partitions JSON NOT NULL, 
	ends_at DOUBLE NOT NULL, 
	state VARCHAR(64) NOT NULL, 
	rows JSON NOT NULL, 
	bytes BIGINT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "dejavu_families" VALUES('scratch.dejavu_sample_0123456789ab_0','5f0c1e7a9b3d2c48','default.events','{"k": "int", "day": "string"}','["k"]','"gAAAAABrQNbkun66XMaSxIotkqiNc90fj5J_s6IxtR2iIhHwn9aGKjHzsDjKUGwZiVOXOQwnHBn8Q4PhhOJNJrUbPIF089qSeq2kCvJfpzwPe3gqrgnxnyw3rzkLlQcaLN7e4i8fKVYYuNW04OnCC2_DEleQLlOE3E3Rqjkly96deSD5xICHtig="','[128, 512]','9c1185a5c5e9fc54','61280897e4c8996f','{"day=2027-01-02": "b2258d3100c87a2e"}',1798904455.3336449,'ready','[900, 3100]',52000);
CREATE TABLE dejavu_memos (
	"key" VARCHAR(64) NOT NULL, 
	value JSON NOT NULL, 
	noted_at DOUBLE NOT NULL, 
	PRIMARY KEY ("key")
);
CREATE TABLE dejavu_misses (
	cluster VARCHAR(64) NOT NULL, 
	template VARCHAR(64) NOT NULL, 
	dag_id VARCHAR(250) NOT NULL, 
	task_id VARCHAR(250) NOT NULL, 
	request JSON NOT NULL, 
	forced BOOLEAN NOT NULL, 
	times_seen INTEGER NOT NULL, 
	last_seen DOUBLE NOT NULL, 
	not_before DOUBLE NOT NULL, 
	note TEXT NOT NULL, 
	cost_gb_s DOUBLE, 
	seconds DOUBLE, 
	PRIMARY KEY (cluster, template)
);
INSERT INTO "dejavu_misses" VALUES('71b4eef440b9c6a6','4d5df4a2893cfe2b0efbdba8632f25b9','dag','T BY k','"gAAAAABrQNbkZj7FOWoTyj4hOGOj6Ej6bam8j8tuVIlQhn6AXe0WG_pa-AGJRICQ4jD--hTFQfGIRVZZ9KvwIVzV7Upo7QCepbUzxbsHPZucXsOkvu2ISZyKqffdEyxQZEbus1wdDaAHpUPDGLYbu0blumvGXGs1XpA1FdR_LE_nDH9ykRDd_7SaCvoHUTCA9vCK-tmHUDhbZjiKyfJDPn4-TVD4fa7kF6gXyPOv6Dz2Mn2K4PndlDVlcAoheDsA6j55p2zZ3zwYf_qYc7y-GhwP7nSL1m_QKr-uk9v652zLhZyhUJ-H1PAJTMOXOpFwJbWMCo4r1Y4ysy69ofZixa_o88lOVeQopeCDTiQs6hhRIAdSMrqaF2vo3rrqrAW5ecyof-PxRtEH8ao2lhuKFGcS1HEbLGHN9BjWx5Mrd_qL0QybyLKhegjivktY-hessyXGWlZXn9hokD6vVP2kDcv6z_376TSTebbXRKhKqrMe--UYah2V2PWzDcg0jzBcDlXE3WtSTCH2"',0,1,1798889553.6074057,0.0,'',100.0,4.1401999624213204e-05);
CREATE TABLE dejavu_options (
	name VARCHAR(64) NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "dejavu_options" VALUES('scratch_database','scratch');
CREATE TABLE dejavu_profiles (
	cluster VARCHAR(64) NOT NULL, 
	template VARCHAR(64) NOT NULL, 
	statement INTEGER NOT NULL, 
	stage VARCHAR(64) NOT NULL, 
	signature VARCHAR(64) NOT NULL, 
	input_bytes BIGINT NOT NULL, 
	counters JSON NOT NULL, 
	measured_at DOUBLE NOT NULL, 
	PRIMARY KEY (cluster, template, statement, stage)
);
INSERT INTO "dejavu_profiles" VALUES('71b4eef440b9c6a6','61d9c9cd46f6e666897e8c6a74bdf6c2',0,'Stage 1','72b65600f3a6d740',209715200,'{"tasks": 2, "task_seconds": 4.0, "cpu_seconds": null, "gc_seconds": null, "records_in": null, "records_out": null, "shuffle_read_bytes": 1048576, "shuffle_write_bytes": null, "spill_bytes": 0, "peak_task_bytes": 62914560, "broadcast_bytes": 0, "result_bytes": 0}',1798889553.5482693);
INSERT INTO "dejavu_profiles" VALUES('71b4eef440b9c6a6','61d9c9cd46f6e666897e8c6a74bdf6c2',0,'Stage 2','297fa24b010054a5',209715200,'{"tasks": 2, "task_seconds": 4.0, "cpu_seconds": null, "gc_seconds": null, "records_in": null, "records_out": null, "shuffle_read_bytes": 1048576, "shuffle_write_bytes": null, "spill_bytes": 0, "peak_task_bytes": 62914560, "broadcast_bytes": 0, "result_bytes": 0}',1798889553.5482693);
INSERT INTO "dejavu_profiles" VALUES('71b4eef440b9c6a6','4d5df4a2893cfe2b0efbdba8632f25b9',0,'Stage 1','c54c0786518ab110',209715200,'{"tasks": 2, "task_seconds": 4.0, "cpu_seconds": null, "gc_seconds": null, "records_in": null, "records_out": null, "shuffle_read_bytes": 1048576, "shuffle_write_bytes": null, "spill_bytes": 0, "peak_task_bytes": 62914560, "broadcast_bytes": 0, "result_bytes": 0}',1798889553.6704371);
INSERT INTO "dejavu_profiles" VALUES('71b4eef440b9c6a6','4d5df4a2893cfe2b0efbdba8632f25b9',0,'Stage 2','297fa24b010054a5',209715200,'{"tasks": 2, "task_seconds": 4.0, "cpu_seconds": null, "gc_seconds": null, "records_in": null, "records_out": null, "shuffle_read_bytes": 1048576, "shuffle_write_bytes": null, "spill_bytes": 0, "peak_task_bytes": 62914560, "broadcast_bytes": 0, "result_bytes": 0}',1798889553.6704371);
CREATE TABLE dejavu_questions (
	"key" VARCHAR(64) NOT NULL, 
	warehouse VARCHAR(64) NOT NULL, 
	source TEXT NOT NULL, 
	endpoint JSON NOT NULL, 
	columns JSON NOT NULL, 
	times INTEGER NOT NULL, 
	last_seen DOUBLE NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "dejavu_questions" VALUES('8fc2b9904fa90d977ec4bf6d574d90859b43c6575bcc3e1f7065caadb45eaea0','5f0c1e7a9b3d2c48','default.events','"gAAAAABrQNbk6FyrDwwKj8PhWx5xEpcNS32a-0YhDR7ZRlDUNAQAcWWVypFIbEpoda8oxPuDLmZTKctMIlgI-bGH7_Q5A06dFGPkbWwRaH-195JMuaE9K-orLuH4pmuIxpNe_fpNL8OWaboD-y36EpnpHVwjTbSaUSB8W4BOD2g-yxH1Z9MBp5g="','{"grouped": ["k"], "fixed": ["k"], "touched": ["k"]}',1,1798904455.3458724);
CREATE TABLE dejavu_refused_keys (
	cluster VARCHAR(64) NOT NULL, 
	"key" VARCHAR(200) NOT NULL, 
	PRIMARY KEY (cluster, "key")
);
CREATE TABLE dejavu_runs (
	id VARCHAR(64) NOT NULL, 
	dag_id VARCHAR(250) NOT NULL, 
	task_id VARCHAR(250) NOT NULL, 
	dag_run_id VARCHAR(250) NOT NULL, 
	map_index INTEGER NOT NULL, 
	try_number INTEGER NOT NULL, 
	cluster VARCHAR(64) NOT NULL, 
	template VARCHAR(64) NOT NULL, 
	statements JSON NOT NULL, 
	lookup VARCHAR(64) NOT NULL, 
	settings JSON NOT NULL, 
	signatures JSON NOT NULL, 
	receipt JSON NOT NULL, 
	tuned BOOLEAN NOT NULL, 
	succeeded BOOLEAN NOT NULL, 
	ended_at DOUBLE NOT NULL, 
	seconds DOUBLE NOT NULL, 
	metrics VARCHAR(64) NOT NULL, 
	cost_gb_s DOUBLE, 
	note TEXT NOT NULL, 
	records BIGINT, 
	saved_gb_s DOUBLE, cached_share DOUBLE, first_statement INTEGER DEFAULT '0' NOT NULL, failed_statement INTEGER, 
	PRIMARY KEY (id)
);
INSERT INTO "dejavu_runs" VALUES('8cbd1e07846b44bca60aa8f45cd3bb9d','dag','P BY k','',-1,1,'71b4eef440b9c6a6','61d9c9cd46f6e666897e8c6a74bdf6c2','[0]','miss','{}','[]','"gAAAAABrQNbk1ebqGNq_QA4SZD7YOjf7M0WdqEE4CYy-B71ekvsdzqoaHF-y6PGfssS5DXQkjn-vCN9svTdSSUQiq2MSk7t-mQ=="',0,1,1798889552.4389434,3.6584000554285012e-05,'collected',100.0,'',NULL,NULL,NULL,0,NULL);
INSERT INTO "dejavu_runs" VALUES('bbeb1e6403ad4e1290c106f58ea5114f','dag','P BY k','',-1,1,'71b4eef440b9c6a6','61d9c9cd46f6e666897e8c6a74bdf6c2','[0]','hit','{"launch": {"spark.executor.memory": "640m", "spark.driver.memory": "704m", "spark.sql.shuffle.partitions": "2"}, "statements": {}}','["297fa24b010054a5", "72b65600f3a6d740"]','"gAAAAABrQNbk6AcrND2FV_U4fOovBvR0ixYobm5yOyLDZRcCOyBh81KJdDN9Ji7j1dSjc1bTQRC8jZt9J_tv8ooIAZfYzMu26w=="',1,1,1798889553.5200543,0.0014028009991307044,'collected',100.0,'',NULL,0.0,NULL,0,NULL);
INSERT INTO "dejavu_runs" VALUES('746f348b2751485390c404bab90f3256','dag','T BY k','',-1,1,'71b4eef440b9c6a6','4d5df4a2893cfe2b0efbdba8632f25b9','[0]','miss','{}','[]','"gAAAAABrQNbkHjJG51zAZnaMM5fvQ_qV8NjdcYZHXJUBaohQvAm6gFWrNgJOIpWeYEgk9UXZ11z1J_ZmdHlLgQbnols4pGUzJw=="',0,1,1798889553.6520724,4.1401999624213204e-05,'collected',100.0,'',NULL,NULL,NULL,0,NULL);
CREATE TABLE dejavu_scratch_tables (
	name VARCHAR(250) NOT NULL, 
	trial VARCHAR(64) NOT NULL, 
	PRIMARY KEY (name)
);
CREATE TABLE dejavu_setups (
	cluster VARCHAR(64) NOT NULL, 
	signature VARCHAR(64) NOT NULL, 
	knob VARCHAR(200) NOT NULL, 
	family VARCHAR(64) NOT NULL, 
	magnitude INTEGER NOT NULL, 
	value BIGINT NOT NULL, 
	reason TEXT NOT NULL, 
	input_bytes BIGINT NOT NULL, 
	held_bytes BIGINT NOT NULL, 
	trial VARCHAR(64) NOT NULL, 
	promoted_at DOUBLE NOT NULL, 
	revoked_reason TEXT, 
	strikes INTEGER NOT NULL, 
	struck_at DOUBLE NOT NULL, 
	pinned BOOLEAN NOT NULL, 
	lends BOOLEAN NOT NULL, 
	PRIMARY KEY (cluster, signature, knob)
);
INSERT INTO "dejavu_setups" VALUES('71b4eef440b9c6a6','72b65600f3a6d740','spark.executor.memory','06bccea9bacfc05a',8,612,'1 tasks at once of 60 MB each, and 0 MB broadcast',209715200,0,'ebe6ad7a3bc14d388244b9543e52b00e',1798889553.393688,NULL,0,0.0,0,1);
INSERT INTO "dejavu_setups" VALUES('71b4eef440b9c6a6','72b65600f3a6d740','spark.driver.memory','06bccea9bacfc05a',8,641,'builds 0 MB of broadcasts and collects 0 MB',209715200,0,'ebe6ad7a3bc14d388244b9543e52b00e',1798889553.393688,NULL,0,0.0,0,1);
INSERT INTO "dejavu_setups" VALUES('71b4eef440b9c6a6','297fa24b010054a5','spark.executor.memory','53493eb35d2d6ef6',8,612,'1 tasks at once of 60 MB each, and 0 MB broadcast',209715200,0,'ebe6ad7a3bc14d388244b9543e52b00e',1798889553.393688,NULL,0,0.0,0,1);
INSERT INTO "dejavu_setups" VALUES('71b4eef440b9c6a6','297fa24b010054a5','spark.driver.memory','53493eb35d2d6ef6',8,641,'builds 0 MB of broadcasts and collects 0 MB',209715200,0,'ebe6ad7a3bc14d388244b9543e52b00e',1798889553.393688,NULL,0,0.0,0,1);
INSERT INTO "dejavu_setups" VALUES('71b4eef440b9c6a6','297fa24b010054a5','spark.sql.shuffle.partitions','53493eb35d2d6ef6',8,2,'1.0 MB shuffled',209715200,0,'ebe6ad7a3bc14d388244b9543e52b00e',1798889553.393688,NULL,0,0.0,0,1);
CREATE TABLE dejavu_signatures (
	cluster VARCHAR(64) NOT NULL, 
	"key" VARCHAR(64) NOT NULL, 
	family VARCHAR(64) NOT NULL, 
	magnitude INTEGER NOT NULL, 
	text TEXT NOT NULL, 
	first_seen DOUBLE NOT NULL, 
	templates INTEGER NOT NULL, 
	words TEXT NOT NULL, 
	PRIMARY KEY (cluster, "key")
);
INSERT INTO "dejavu_signatures" VALUES('71b4eef440b9c6a6','297fa24b010054a5','53493eb35d2d6ef6',8,'<8; HashAggregate:1>',1798889552.4931948,2,'297fa24b010054a5 <8; hashaggregate:1>');
INSERT INTO "dejavu_signatures" VALUES('71b4eef440b9c6a6','72b65600f3a6d740','06bccea9bacfc05a',8,'<8; Exchange:1, HashAggregate:1, Project:1, Scan:1>',1798889552.4953945,1,'72b65600f3a6d740 <8; exchange:1, hashaggregate:1, project:1, scan:1>');
INSERT INTO "dejavu_signatures" VALUES('71b4eef440b9c6a6','c54c0786518ab110','542b62bc5269da2c',8,'<8; Exchange:1, HashAggregate:1, Scan:1, Sort:1>',1798889553.6735392,1,'c54c0786518ab110 <8; exchange:1, hashaggregate:1, scan:1, sort:1>');
CREATE TABLE dejavu_tasks (
	dag_id VARCHAR(250) NOT NULL, 
	task_id VARCHAR(250) NOT NULL, 
	cluster VARCHAR(64) NOT NULL, 
	template VARCHAR(64) NOT NULL, 
	request JSON NOT NULL, 
	dag_run_id VARCHAR(250) NOT NULL, 
	last_run_at DOUBLE NOT NULL, 
	mode VARCHAR(64) NOT NULL, 
	lookup VARCHAR(64) NOT NULL, 
	reason TEXT NOT NULL, 
	setups JSON NOT NULL, 
	runs DOUBLE NOT NULL, 
	hits DOUBLE NOT NULL, 
	misses DOUBLE NOT NULL, 
	cost_gb_s DOUBLE NOT NULL, 
	saved_gb_s DOUBLE NOT NULL, 
	saved_error DOUBLE NOT NULL, 
	trial_gb_s DOUBLE NOT NULL, 
	trial_seconds DOUBLE NOT NULL, 
	PRIMARY KEY (dag_id, task_id, cluster, template)
);
INSERT INTO "dejavu_tasks" VALUES('dag','P BY k','71b4eef440b9c6a6','61d9c9cd46f6e666897e8c6a74bdf6c2','"gAAAAABrQNbkoDMhR4cWtFlAzb0VRHrrKhc-gOp22PsOB3G6DfgZWvUB3BO6xzLGQDGO5Ff-V8hxtzh3vklKmcdXUfOqWXUhkFTuSMFyejwUwgnDhRF1h0hJFi4bnUzhCgNJWmk8_rAwp9nNY6qjNvhOCSZeDPZ03jkU5gI2U3iViPLCRvn-GIddT0x0dcEiMKluLD4XrPlbY0OumS4vRYzA00wV0sA9bYQupfafKKuabtOn4NK0akhSktKf4ZZLh9GkAsCM8WTOkAYIMcxHYd1Oqu-oyMPKy6IQ-efhJxJnSIFzIl8fJFAGRgu73ZOIekaHuamoxHK0Etj8K63ogtgnl-42clSchljUCiyOdX1Enkt33tm3pp-lrpsM_3VdOB_xjyjg19EBa2TvvsFRtdZVaE54TCujDoGiADybolyMbfeYM1I1T4fQZOcAp_HlfYOylNFnH5LIIQDFsvFFZPg34XQcUtxz8ETS2LyfcOsRgMFxU9ORnPU="','',1798889553.4982023,'apply','hit','all 2 stages are cached','{"launch": {"spark.executor.memory": {"value": 637, "reason": "1 tasks at once of 60 MB each, and 0 MB broadcast"}, "spark.driver.memory": {"value": 642, "reason": "builds 0 MB of broadcasts and collects 0 MB"}, "spark.sql.shuffle.partitions": {"value": 2, "reason": "1.0 MB shuffled"}}}',2.0,1.0,1.0,200.0,0.0,20.0,140.0,0.067635059356689453);
INSERT INTO "dejavu_tasks" VALUES('dag','T BY k','71b4eef440b9c6a6','4d5df4a2893cfe2b0efbdba8632f25b9','"gAAAAABrQNbkEXrSFxZupIJJjIuTO1loRvNqvIrAJyvlRn62Ui--CF0huglMYcvxsrXVjKhuP87oME3wnqdPRY7s03lK9BVNdUOjxTD5UmJBc7j30IRRshmPB303qLZwlyj8--24HvkJGRq8qXENoeHLeJLiO9PzcGOoyEag8tSFNm7c6NEWAZVG8teVU99QXq3vmieWxBI0NHGoVtHmbvAnWuA29im7nh2FdjMkO1iArd0ywsxvE6jQ7cIytrhacHVa5Ai7Goc86WCu6JCEA-46HWNf9mkdAqEGk7KBHwpYvBs4pnYeHlN47ViT-w76rmLsLINNOpapc6euwjNHzDLQgV8Ku7Z6DqqAk_9Vjxmc0h_JH4y4hKDmLgR4anjuU6dngkE8QWLVtyjLqkvIRBMPZs6fkdW7ekJddmO8g1qYFWI6FRLFAO4mo93PndGY1DD2Sv7ItcbwiLcgHJkiDd6PqvGGyQj8Rx38lAPiutZ4Jv9YPL4-6K_I0xQVGkUiK6DDsKKo4POL"','',1798889553.6280034,'apply','miss','its plan is not known yet','{}',1.0,0.0,1.0,100.0,0.0,0.0,0.0,0.0);
CREATE TABLE dejavu_templates (
	cluster VARCHAR(64) NOT NULL, 
	"key" VARCHAR(64) NOT NULL, 
	plans JSON NOT NULL, 
	planned_at DOUBLE NOT NULL, 
	strikes INTEGER NOT NULL, 
	struck_at DOUBLE NOT NULL, 
	suspended BOOLEAN NOT NULL, 
	refused BOOLEAN NOT NULL, 
	memory_only BOOLEAN NOT NULL, 
	untuned_until DOUBLE NOT NULL, 
	untuned_reason TEXT NOT NULL, output_differed BOOLEAN DEFAULT 0 NOT NULL, verified_values JSON DEFAULT '{}' NOT NULL, failed_sizes JSON DEFAULT '{}' NOT NULL, 
	PRIMARY KEY (cluster, "key")
);
INSERT INTO "dejavu_templates" VALUES('71b4eef440b9c6a6','61d9c9cd46f6e666897e8c6a74bdf6c2','{"0": [{"name": "Stage 1", "operators": {"Exchange": 1, "HashAggregate": 1, "Project": 1, "Scan": 1}, "input_bytes": 209715200, "roles": ["worker"], "held_bytes": 0, "tables": ["default.events"], "upstream": []}, {"name": "Stage 2", "operators": {"HashAggregate": 1}, "input_bytes": 209715200, "roles": ["worker", "reduce"], "held_bytes": 0, "tables": ["default.events"], "upstream": ["Stage 1"]}]}',1798889553.5200543,0,0.0,0,0,0,0.0,'',0,'{}','{}');
INSERT INTO "dejavu_templates" VALUES('71b4eef440b9c6a6','4d5df4a2893cfe2b0efbdba8632f25b9','{"0": [{"name": "Stage 1", "operators": {"Exchange": 1, "HashAggregate": 1, "Sort": 1, "Scan": 1}, "input_bytes": 209715200, "roles": ["worker"], "held_bytes": 0, "tables": ["default.events"], "upstream": []}, {"name": "Stage 2", "operators": {"HashAggregate": 1}, "input_bytes": 209715200, "roles": ["worker", "reduce"], "held_bytes": 0, "tables": ["default.events"], "upstream": ["Stage 1"]}]}',1798889553.6520724,0,0.0,0,0,0,0.0,'',0,'{}','{}');
CREATE TABLE dejavu_trials (
	id VARCHAR(64) NOT NULL, 
	cluster VARCHAR(64) NOT NULL, 
	template VARCHAR(64) NOT NULL, 
	dag_id VARCHAR(250) NOT NULL, 
	task_id VARCHAR(250) NOT NULL, 
	endpoint JSON NOT NULL, 
	settings JSON NOT NULL, 
	started_at DOUBLE NOT NULL, 
	ends_at DOUBLE NOT NULL, 
	verdict VARCHAR(64) NOT NULL, 
	reason TEXT NOT NULL, 
	executions JSON NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "dejavu_trials" VALUES('ebe6ad7a3bc14d388244b9543e52b00e','71b4eef440b9c6a6','61d9c9cd46f6e666897e8c6a74bdf6c2','dag','P BY k','"gAAAAABrQNbkTEESVetTrh-1LmfnjLrW5f65XU9s1XnvCFmI-xtzfbW0d4CtWeKE8AA_vQJbOXj_PjS1xtLjU293-NV-SHwxVitKjyb2DB_IkeEjTsSvXwXwd_BWYLM-inO7t9qSnlVhoxq1tvLGiMye2rYFCLtpLw=="','{"launch": {"spark.executor.memory": "640m", "spark.driver.memory": "704m", "spark.sql.shuffle.partitions": "2"}, "statements": {}}',1798889553.3669701,1798889553.4346051,'promoted','spark.executor.memory=640m (1 tasks at once of 60 MB each, and 0 MB broadcast), spark.driver.memory=704m (builds 0 MB of broadcasts and collects 0 MB), spark.sql.shuffle.partitions=2 (1.0 MB shuffled); it cost 40.0 GB·s against 100.0, with equal output','[{"arm": "candidate", "seconds": 10, "cost_gb_s": 40}, {"arm": "baseline", "seconds": 10, "cost_gb_s": 100}]');
CREATE TABLE dejavu_uses (
	cluster VARCHAR(64) NOT NULL, 
	template VARCHAR(64) NOT NULL, 
	signature VARCHAR(64) NOT NULL, 
	PRIMARY KEY (cluster, template, signature)
);
INSERT INTO "dejavu_uses" VALUES('71b4eef440b9c6a6','61d9c9cd46f6e666897e8c6a74bdf6c2','297fa24b010054a5');
INSERT INTO "dejavu_uses" VALUES('71b4eef440b9c6a6','61d9c9cd46f6e666897e8c6a74bdf6c2','72b65600f3a6d740');
INSERT INTO "dejavu_uses" VALUES('71b4eef440b9c6a6','4d5df4a2893cfe2b0efbdba8632f25b9','297fa24b010054a5');
INSERT INTO "dejavu_uses" VALUES('71b4eef440b9c6a6','4d5df4a2893cfe2b0efbdba8632f25b9','c54c0786518ab110');
CREATE TABLE dejavu_whole_days (
	day INTEGER NOT NULL, 
	runs DOUBLE NOT NULL, 
	hits DOUBLE NOT NULL, 
	misses DOUBLE NOT NULL, 
	cost_gb_s DOUBLE NOT NULL, 
	saved_gb_s DOUBLE NOT NULL, 
	saved_error DOUBLE NOT NULL, 
	trial_gb_s DOUBLE NOT NULL, 
	trial_seconds DOUBLE NOT NULL, 
	new_signatures DOUBLE NOT NULL, 
	new_setups DOUBLE NOT NULL, 
	PRIMARY KEY (day)
);
INSERT INTO "dejavu_whole_days" VALUES(20820,3.0,1.0,2.0,300.0,0.0,20.0,140.0,0.067635059356689453,3.0,2.0);
CREATE INDEX dejavu_events_at ON dejavu_events (at);
CREATE INDEX dejavu_events_kind ON dejavu_events (kind, at);
CREATE INDEX dejavu_events_signature ON dejavu_events (signature, at);
CREATE INDEX dejavu_events_template ON dejavu_events (template, at);
CREATE INDEX dejavu_runs_ended ON dejavu_runs (ended_at);
CREATE INDEX dejavu_runs_metrics ON dejavu_runs (metrics, ended_at);
CREATE INDEX dejavu_runs_task ON dejavu_runs (dag_id, task_id, template, ended_at);
CREATE INDEX dejavu_runs_template ON dejavu_runs (cluster, template, ended_at);
CREATE INDEX dejavu_setups_near ON dejavu_setups (cluster, family, lends);
CREATE INDEX dejavu_setups_pinned ON dejavu_setups (pinned);
CREATE INDEX dejavu_setups_struck ON dejavu_setups (struck_at);
CREATE INDEX dejavu_signatures_first_seen ON dejavu_signatures (first_seen, "key", cluster);
CREATE INDEX dejavu_signatures_magnitude ON dejavu_signatures (magnitude, "key", cluster);
CREATE INDEX dejavu_signatures_templates ON dejavu_signatures (templates, "key", cluster);
CREATE INDEX dejavu_tasks_cost ON dejavu_tasks (cost_gb_s);
CREATE INDEX dejavu_tasks_latest ON dejavu_tasks (last_run_at);
CREATE INDEX dejavu_tasks_lookup ON dejavu_tasks (lookup, last_run_at);
CREATE INDEX dejavu_tasks_template ON dejavu_tasks (cluster, template);
CREATE INDEX dejavu_trials_started ON dejavu_trials (started_at);
CREATE INDEX dejavu_trials_template ON dejavu_trials (cluster, template);
CREATE INDEX dejavu_uses_signature ON dejavu_uses (cluster, signature, template);
COMMIT;
